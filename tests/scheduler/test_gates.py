from datetime import datetime, timedelta

import pytest

from jobyard import App, Invalid
from jobyard.rates import Rate, parse_rate
from jobyard_server.telemetry.prometheus import as_text
from tests.support import shop
from tests.support.waiting import until


async def partner(yard, **limit):
    app = App("partner")
    crm = app.limit("crm", **limit)
    push, pull = (app.job(name=name, limit=crm, backoff=0)(shop.echo.handler) for name in ("push", "pull"))
    await yard.register(app)
    return push, pull, await yard.puppet(app)


async def test_concurrency_holds_across_servers_and_schedulers_and_delays_no_other_job(yard):
    await yard.start_scheduler()
    await yard.override("types/echo", concurrency=3, tenant_concurrency=2)
    jobs = [await shop.echo.options(tenant=tenant).enqueue() for tenant in "aaaabb"]
    other, servers = await shop.add.enqueue(1), [await yard.puppet() for _ in range(4)]
    leases = [lease for server in servers for lease in await server.claim(2)]
    assert {lease.job_id for lease in leases} == {jobs[0].id, jobs[1].id, jobs[4].id, other.id}
    assert await yard.facts([jobs[2], jobs[5]], "reason") == ["concurrency_limit"] * 2
    assert (await yard.get("/apps/shop/backlog", type="echo"))["ready_slots"] == 0
    await servers[0].crash()
    await yard.wait(jobs[0], "waiting")
    assert len(await servers[3].claim()) == 2


async def test_jobs_start_when_their_limit_is_raised_or_removed(yard, monkeypatch):
    monkeypatch.setattr("jobyard_scheduler.dispatch.offers.OFFERS_LAPSE_AFTER", timedelta(minutes=1))
    await yard.override("types/echo", concurrency=0)
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(5))
    server = await yard.puppet()
    for concurrency, started in ((2, 2), (None, 3)):
        assert await server.offer(10) == []
        await yard.override("types/echo", concurrency=concurrency)
        assert len(await server.answer()) == started


async def test_a_shared_limit_caps_the_starts_of_all_its_types_in_any_period_retries_included(yard):
    push, pull, server = await partner(yard, rate="3/700ms")
    jobs = [await job_type.enqueue() for job_type in (push, pull) * 4]
    await server.run("error")
    for number in range(8):
        await server.run()
        if number == 1:
            await yard.scheduler.stop()
            await yard.start_scheduler()
            await yard.start_scheduler()
    starts = sorted(
        datetime.fromisoformat(past["started_at"])
        for each in await yard.facts(jobs, "history")
        for past in each
    )
    assert len(starts) == 9
    assert min(fourth - first for first, fourth in zip(starts, starts[3:], strict=False)) >= timedelta(
        milliseconds=700
    )


def test_a_rate_is_a_number_of_starts_in_a_period():
    assert {parse_rate(text) for text in ("100/1m", "100 / minute", "100/00:01:00")} == {
        Rate(100, timedelta(minutes=1))
    }
    for text in ("100", "100/60", "-1/1m", "1.5/1m", "1/0", "1/fortnight"):
        with pytest.raises(Invalid, match="rate: "):
            parse_rate(text)


async def test_the_backlog_counts_only_the_slots_that_jobs_could_use_now(yard):
    await yard.override("types/echo", concurrency=3)
    await shop.app.enqueue_many(
        each.prepare() for each in [shop.echo] * 5 + [shop.send] * 4 + [shop.export] * 2
    )
    await shop.add.options(delay="1h").enqueue(1)
    await (await yard.puppet()).take()
    backlog = await yard.get("/apps/shop/backlog")
    assert (backlog["ready_slots"], backlog["running_slots"], backlog["oldest_ready_seconds"] > 0) == (
        9,
        1,
        True,
    )
    assert (await yard.get("/apps/shop/backlog", type="export"))["ready_slots"] == 6
    gauges = as_text(await until(yard.api.service.gauges)).decode()
    assert 'jobyard_ready_slots{app="shop",type="echo"} 2.0' in gauges
    assert 'jobyard_ready_slots{app="shop",type="add"} 0.0' in gauges
