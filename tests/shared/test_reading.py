import asyncio
from datetime import UTC, date, datetime, timedelta

import pytest
from msgspec import Raw

from jobyard import App, Invalid, NotFound
from jobyard.messages.codec import decode, encode
from tests.support import shop


@pytest.fixture(params=["nats", "http"])
def route(request, yard, monkeypatch):
    if request.param == "http":
        monkeypatch.delenv("JOBYARD_NATS_URL")
    return request.param


async def office(yard):
    app = App("office")

    @app.job(queue=app.queue("books"))
    async def close_day(ctx, day: date) -> date:
        return day

    await yard.register(app)
    return app, close_day, await yard.puppet(app)


async def test_info_gives_a_job_as_the_api_does_with_typed_values(yard, route):
    app, close_day, server = await office(yard)
    job = await close_day.options(tenant="acme", labels={"a": "b"}).enqueue(date(2030, 1, 31))
    waiting = await job.info()
    assert (waiting.state, waiting.args, waiting.result) == ("waiting", {"day": date(2030, 1, 31)}, None)
    await server.run(result=Raw(b'"2030-02-01"'))
    info = await asyncio.to_thread(close_day.job(job.id).info_sync)
    assert info.result == date(2030, 2, 1)
    assert decode(encode(info), dict) == await yard.job(job)
    await asyncio.to_thread(app.client.run_sync, app.close())

    unfit = await yard.sql("""SELECT jobyard.enqueue('office', 'close_day', '{"day": 7}')""")
    assert (await close_day.job(unfit).info()).args == {"day": 7}
    theirs = await shop.echo.enqueue("secret")
    for handle in (close_day.job(theirs.id), shop.add.job(theirs.id), close_day.job(99_999)):
        with pytest.raises(NotFound):
            await handle.info()


async def test_jobs_are_listed_and_counted_by_the_same_filters_and_only_for_the_own_app(yard, route):
    app, close_day, _ = await office(yard)
    await close_day.options(tenant="a+b & é").enqueue(date.min)
    # More than one page holds, and more than one message.
    await shop.app.enqueue_many(shop.echo.prepare("x" * (200_000 if n < 9 else 1)) for n in range(150))
    marked = await shop.add.options(tenant="a+b & é", labels={"k": "v,w", "l": ""}).enqueue(1)
    ids = [job.id async for job in shop.app.jobs()]
    assert ids == sorted(set(ids), reverse=True)
    assert (len(ids), await shop.app.count_jobs(), await app.count_jobs()) == (151, 151, 1)
    for wanted in (
        {"tenant": "a+b & é"},
        {"type": shop.add, "state": ["waiting", "failed"], "reason": "no_server", "blocking": False},
        {"label": ["k=v,w", "l"], "since": datetime.now(UTC) - timedelta(hours=1)},
    ):
        assert [job.id async for job in shop.app.jobs(**wanted)] == [marked.id]
        assert await shop.app.count_jobs(**wanted) == 1
    assert await asyncio.to_thread(lambda: [job.id for job in shop.app.jobs_sync()]) == ids
    assert await asyncio.to_thread(shop.app.count_jobs_sync, state="failed") == 0
    await asyncio.to_thread(shop.app.client.run_sync, shop.app.close())
    for wanted in ({"tenant": None}, {"tennant": "acme"}, {"app": "office"}, {"state": "faild"}):
        with pytest.raises(Invalid, match=next(iter(wanted))):
            await shop.app.count_jobs(**wanted)


async def test_retry_jobs_puts_the_own_apps_jobs_back_in_lane_order(yard, route, monkeypatch):
    monkeypatch.setattr("jobyard_scheduler.jobs.client_reads._MOST_RETRIABLE", 2)
    monkeypatch.setattr("jobyard.limits.PAGE_ROWS", 2)
    app, close_day, server = await office(yard)
    theirs = await shop.echo.enqueue()
    await theirs.cancel()
    first, *others = [await close_day.enqueue(date.min) for _ in range(5)]
    await first.cancel()
    await first.retry()
    assert await app.cancel_jobs() == 5
    assert await app.retry_jobs(state="failed") == 0
    assert await app.retry_jobs(state="canceled") == 5
    assert await server.drain() == [job.id for job in (*others, first)]
    assert (await theirs.info()).state == "canceled"


async def test_a_history_that_passes_one_nats_message_loses_its_oldest_attempts(yard):
    await yard.override("types/echo", backoff=0)
    job, server = await shop.echo.options(attempts=16).enqueue(), await yard.puppet()
    for _ in range(16):
        await server.run("error", error="no", traceback="😀" * 16_000)
    assert [each.attempt for each in (await job.info()).history] == list(range(3, 17))
