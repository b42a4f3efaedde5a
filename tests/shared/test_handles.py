import pytest

from jobyard import App, NotFound
from tests.support import shop


@pytest.mark.parametrize("route", ["nats", "http"])
async def test_a_handle_reaches_no_job_of_another_type_or_app(yard, monkeypatch, route):
    if route == "http":
        monkeypatch.delenv("JOBYARD_NATS_URL")
    office = App("office")
    namesake = office.job(name="echo")(shop.echo.handler)
    await yard.register(office)
    done, canceled, waiting = [await shop.echo.enqueue("secret") for _ in range(3)]
    await (await yard.puppet()).run()
    await canceled.cancel()
    for other in (shop.add, namesake):
        for call in (
            other.job(waiting.id).cancel(),
            other.job(canceled.id).retry(),
            other.job(done.id).result(5),
            other.job(waiting.id).result(5),
            shop.echo.options(depends_on=[other.job(done.id)]).enqueue(),
        ):
            with pytest.raises(NotFound, match=f"has no job [0-9]+ of type {other.name}"):
                await call
    assert [job["state"] for job in (await yard.get("/jobs"))["items"]] == [
        "waiting",
        "canceled",
        "completed",
    ]
    await shop.echo.options(depends_on=[shop.echo.job(done.id)]).enqueue()
    await shop.echo.job(waiting.id).cancel()
    await shop.echo.job(canceled.id).retry()
    assert await yard.facts([waiting, canceled], "state") == ["canceled", "waiting"]
