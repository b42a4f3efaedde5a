import signal
from datetime import UTC, datetime, timedelta

import pytest

from jobyard import JobFailed
from jobyard_scheduler.dispatch import handout, offers
from tests.support import shop
from tests.support.waiting import until


async def test_a_large_job_claims_its_slots_and_only_pollers_start_meanwhile(yard):
    await yard.executor("--slots", 3)
    await shop.hold.enqueue("busy")
    large = await shop.export.options(timeout="300ms", queue="mail").enqueue()
    await yard.wait(large, "running", active=False, slots=3, queue_state=100)
    small = await shop.echo.options(priority="high").enqueue()
    assert await (await shop.poll.options(delay="500ms").enqueue()).result(30) == 0
    assert (await yard.facts([small], "reason"), yard.marks("export")) == (["no_slot"], [])
    yard.release("busy")
    assert await large.result(30) == 3
    await small.result(30)


@pytest.mark.parametrize("ending", ["canceled", "timed_out", "waiting"])
async def test_a_job_that_still_claims_its_slots_never_begins_after_a_cancel_its_deadline_or_sigterm(
    yard, ending
):
    executor = await yard.executor("--slots", 3)
    await shop.hold.enqueue("busy")
    deadline = datetime.now(UTC) + timedelta(seconds=5 if ending == "timed_out" else 600)
    large = await shop.export.options(deadline=deadline).enqueue()
    await yard.wait(large, "running", active=False)
    if ending == "canceled":
        await large.cancel()
    elif ending == "waiting":
        executor.signal(signal.SIGTERM)
    await yard.wait(large, ending, history=[])
    assert yard.marks("export") == []


async def test_a_job_too_big_for_every_server_holds_nobody_up_and_goes_where_it_can_begin(yard, monkeypatch):
    monkeypatch.setattr(handout, "OTHERS_GO_FIRST_FOR", timedelta(minutes=1))
    monkeypatch.setattr(offers, "OFFERS_LAPSE_AFTER", timedelta(minutes=1))
    large, small = await shop.export.enqueue(), await shop.echo.enqueue()
    assert await (await yard.puppet(slots=2)).claim_ids(2) == [small.id]
    await yard.wait(large, "waiting", reason="no_server")
    await large.cancel()
    await yard.start_scheduler()
    busy, idle = await yard.puppet(), await yard.puppet()
    assert (await busy.offer(1), await idle.offer(3)) == ([], [])
    await large.retry()
    assert [lease.claiming for lease in await idle.served()] == [False]


async def test_auto_takes_one_slot_per_cpu_and_max_slots_only_lowers_the_number(yard):
    await yard.ok(
        "POST", "/apps/shop/tasks", {"name": "careful", "type": "add", "args": {"a": 1}, "max_slots": 2}
    )
    for settings, owner, server, slots in [
        ({"slots": "auto"}, None, {"cpus": 6}, 6),
        ({"slots": "auto"}, None, {"cpus": 6, "slots": 4}, 4),
        ({"slots": "auto", "max_slots": 5}, None, {"cpus": 6}, 5),
        ({"slots": 4}, "careful", {}, 2),
        ({"slots": 1}, "careful", {}, 1),
    ]:
        await yard.override("types/echo", **settings)
        job = await shop.echo.options(owner=owner).enqueue()
        [lease] = await (await yard.puppet(**server)).claim(server.get("slots", 10))
        assert (lease.slots, (await yard.job(job))["slots"]) == (slots, slots)


async def test_handlers_that_await_results_lend_out_their_slots(yard):
    await yard.executor("--slots", 1)
    assert await (await shop.descend.enqueue(depth=3)).result(60) == 9
    await shop.hold.enqueue("one")
    await yard.marked("one")
    await yard.wait(await shop.echo.enqueue(), "waiting", reason="no_slot")


async def test_a_handler_that_awaits_a_job_behind_itself_gets_an_error_at_once(yard):
    await yard.executor()
    await (await shop.await_in_lane.options(key="a").enqueue(key="b")).result(30)
    with pytest.raises(JobFailed, match=r"Deadlock: job \d+ is behind job"):
        await (await shop.await_in_lane.options(key="a").enqueue(key="a")).result(30)

    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.live_jobs"))
    await yard.override("queues/mail", per_tenant=True)
    of_acme = shop.await_in_lane.options(key="a", tenant="acme")
    await (await of_acme.enqueue(key="a", tenant="globex")).result(30)
    with pytest.raises(JobFailed, match="Deadlock"):
        await (await of_acme.enqueue(key="a")).result(30)


async def test_handlers_that_await_do_not_pile_up_without_bound(yard):
    await yard.override("types/descend_plain", concurrency=0)
    await shop.app.enqueue_many(shop.descend.prepare(depth=1) for _ in range(30))
    await yard.executor("--slots", 1)
    await until(lambda: yard.sql("SELECT count(*) >= 8 FROM jobyard.jobs WHERE type = 'descend_plain'"))
    await (await shop.echo.enqueue()).result(30)
    assert (await yard.get("/overview"))["counts"]["running"] <= 5
    await yard.override("types/descend_plain", concurrency=None)
    await until(lambda: yard.sql("SELECT count(*) = 0 FROM jobyard.live_jobs"))
    # Here the jobs that are awaited are of the very types that the server has enough of.
    assert await (await shop.descend.enqueue(depth=5)).result(60) == 21
