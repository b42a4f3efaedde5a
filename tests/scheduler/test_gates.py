from collections import Counter
from datetime import datetime, timedelta

import pytest

from jobyard import App, Invalid
from jobyard.messages.leases import Outcome, Report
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


@pytest.mark.parametrize("held_by", ["key", "limit", "pause"])
async def test_any_number_of_held_jobs_delay_no_other(yard, held_by):
    if held_by == "limit":
        await yard.override("types/echo", tenant_concurrency=0)
    if held_by == "pause":
        await yard.ok("POST", "/apps/shop/types/echo/pause")
    held = shop.echo.options(queue="mail", key="busy") if held_by == "key" else shop.echo
    await shop.app.enqueue_many(held.prepare() for _ in range(100_000 if held_by == "key" else 10_000))
    other = await shop.send.options(key="quiet").enqueue()
    assert (await (await yard.puppet()).claim_ids())[held_by == "key" :] == [other.id]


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


async def test_a_limit_per_tenant_counts_each_apart_and_a_new_rate_applies_at_once(yard):
    push, _, server = await partner(yard, rate="2/1h", per_tenant=True)
    jobs = [await push.options(tenant=tenant).enqueue() for tenant in "aaaab"]
    assert (await yard.get("/apps/partner/backlog"))["ready_slots"] == 3
    assert Counter(lease.tenant for lease in await server.claim()) == {"a": 2, "b": 1}
    waiting = (await yard.get("/jobs", reason="rate_limit"))["items"]
    assert ([job["id"] for job in waiting], "until" in waiting[0]["detail"]) == (
        [jobs[3].id, jobs[2].id],
        True,
    )
    await yard.ok("PATCH", "/apps/partner/limits/crm/settings", {"rate": "3/hour"})
    assert await server.claim_ids() == [jobs[2].id]


def test_a_rate_is_a_number_of_starts_in_a_period():
    assert {parse_rate(text) for text in ("100/1m", "100 / minute", "100/00:01:00")} == {
        Rate(100, timedelta(minutes=1))
    }
    for text in ("100", "100/60", "-1/1m", "1.5/1m", "1/0", "1/fortnight"):
        with pytest.raises(Invalid, match="rate: "):
            parse_rate(text)


@pytest.mark.parametrize("path", ["types/send", "queues/mail"])
async def test_a_paused_type_or_queue_accepts_jobs_and_holds_them_for_a_time_or_until_resumed(yard, path):
    pause = (await yard.ok("POST", f"/apps/shop/{path}/pause", {"note": "mail is down"}))["pause"]
    assert (pause["by"], pause["until"], pause["note"]) == ("admin", None, "mail is down")
    jobs, free, server = (
        [await shop.send.enqueue() for _ in range(2)],
        await shop.echo.enqueue(),
        await yard.puppet(),
    )
    assert (await yard.get("/overview"))["waiting"][0]["id"] == free.id
    assert (await server.drain(), await yard.facts(jobs, "reason")) == ([free.id], ["paused"] * 2)
    assert not (await yard.ok("POST", f"/apps/shop/{path}/resume"))["paused"]
    lease = await server.take()
    until_then = (await yard.ok("POST", f"/apps/shop/{path}/pause", {"for": "700ms"}))["pause"]["until"]
    await server.finish(lease)
    await server.run()
    assert datetime.fromisoformat((await yard.job(jobs[1]))["started_at"]) >= datetime.fromisoformat(
        until_then
    )


@pytest.mark.parametrize("fair", [True, False])
async def test_tenants_take_turns_unless_the_app_says_otherwise(yard, fair):
    await yard.ok("PATCH", "/apps/shop/settings", {"fair": fair})
    tenants = ["big"] * 4 + ["small", None, "small"]
    await shop.app.enqueue_many(shop.echo.options(tenant=tenant).prepare() for tenant in tenants)
    expected = ["big", "small", None, "big", "small", "big", "big"] if fair else tenants
    assert [job["tenant"] for job in (await yard.get("/overview"))["waiting"]] == expected
    server = await yard.puppet()
    await yard.start_scheduler()
    assert [(await server.take()).tenant for _ in tenants] == expected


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


async def test_a_job_that_claims_its_slots_keeps_its_start_under_a_limit_until_it_begins(yard):
    push, pull, server = await partner(yard, rate="1/200ms")
    await yard.ok("PATCH", "/apps/partner/types/push/settings", {"slots": 2})
    large, small = await push.enqueue(), await pull.enqueue()
    [lease] = await server.claim(1)
    await until(lambda: yard.sql("SELECT now() - max(started_at) > '300 ms' FROM jobyard.jobs"))
    assert await server.claim() == []
    await server.offer(reports=[Report(lease.job_id, lease.token, active=True)])
    await server.take()
    began, following = map(datetime.fromisoformat, await yard.facts([large, small], "started_at"))
    assert following - began >= timedelta(milliseconds=200)


async def test_a_large_job_that_ends_at_once_does_not_count_the_wait_for_its_slots(yard):
    job, server = await shop.export.enqueue(), await yard.puppet()
    [lease] = await server.offer(1)
    claimed_at = (await yard.job(job))["started_at"]
    await server.offer(
        outcomes=[Outcome(job.id, lease.token, "completed")],
        reports=[Report(job.id, lease.token, active=True)],
    )
    ended = await yard.job(job)
    assert claimed_at < ended["started_at"] == ended["finished_at"]


async def test_a_lease_that_was_lost_for_a_whole_period_asks_its_rate_limit_again(yard):
    push, _, server = await partner(yard, rate="1/300ms")
    *_, other = await partner(yard, rate="1/300ms")
    first, second = await push.enqueue(), await push.enqueue()
    assert await server.offer(1, keep=False)
    assert (await other.take()).job_id == second.id
    assert (await server.take()).job_id == first.id
    earlier, later = map(datetime.fromisoformat, await yard.facts([second, first], "started_at"))
    assert later - earlier >= timedelta(milliseconds=300)
