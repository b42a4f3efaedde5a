import pytest

from jobyard import Invalid
from jobyard_overview import calls
from jobyard_overview.calls import Call
from tests.support import shop


@pytest.mark.parametrize("route", ["nats", "http"])
async def test_an_app_cancels_its_jobs_by_filter(yard, monkeypatch, route):
    await shop.app.enqueue_many(
        shop.echo.options(tenant="acme" if n else "other").prepare() for n in range(1_201)
    )
    if route == "http":
        await shop.app.close()
        monkeypatch.delenv("JOBYARD_NATS_URL")
    with pytest.raises(Invalid, match="would match every job"):
        await shop.app.cancel_jobs(tenant=None)
    assert await shop.app.cancel_jobs(tenant="acme", type=shop.echo) == 1_200
    assert (await yard.get("/overview"))["counts"]["waiting"] == 1


async def test_an_interrupted_bulk_action_says_how_far_it_got_and_its_repeat_counts_all(yard, monkeypatch):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(1_200))
    ask, request = Call.ask, ("POST", "/jobs/bulk", {"action": "skip", "filter": {}})

    async def stop_the_scheduler_afterwards(*arguments, **more):
        answer = await ask(*arguments, **more)
        await yard.scheduler.stop()
        patch.setattr(calls, "_PATIENCE_SECONDS", 0.1)
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(Call, "ask", stop_the_scheduler_afterwards)
        status, problem = await yard.call(*request, headers={"Idempotency-Key": "k"})
    assert (status, "broke off after 200 jobs" in problem["detail"]) == (503, True)
    await yard.start_scheduler()
    assert await yard.ok(*request, headers={"Idempotency-Key": "k"}) == {"count": 1_200}
