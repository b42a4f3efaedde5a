from collections import Counter
from datetime import datetime, timedelta

import pytest

from jobyard import App
from jobyard.messages.leases import Outcome, Report
from tests.support import shop


async def partner(world, **limit):
    app = App("partner")
    crm = app.limit("crm", **limit)
    push, pull = (app.job(name=name, limit=crm, backoff=0)(shop.echo.handler) for name in ("push", "pull"))
    await world.register(app)
    return push, pull, await world.puppet(app)


@pytest.mark.parametrize("held_by", ["key", "limit", "pause"])
async def test_any_number_of_held_jobs_delay_no_other(world, held_by):
    if held_by == "limit":
        await world.override("type", "echo", tenant_concurrency=0)
    if held_by == "pause":
        await world.ok("POST", "/apps/shop/types/echo/pause")
    held = shop.echo.options(queue="mail", key="busy") if held_by == "key" else shop.echo
    await shop.app.enqueue_many(held.prepare() for _ in range(100_000 if held_by == "key" else 10_000))
    other = await shop.send.options(key="quiet").enqueue()
    assert (await (await world.puppet()).claim_ids())[held_by == "key" :] == [other.id]


async def test_a_limit_per_tenant_counts_each_apart_and_a_new_rate_applies_at_once(world):
    push, _, server = await partner(world, rate="2/1h", per_tenant=True)
    jobs = [await push.options(tenant=tenant).enqueue() for tenant in "aaaab"]
    assert (await world.get("/apps/partner/backlog"))["ready_slots"] == 3
    assert Counter(lease.tenant for lease in await server.claim()) == {"a": 2, "b": 1}
    waiting = (await world.get("/jobs", reason="rate_limit"))["items"]
    assert ([job["id"] for job in waiting], "until" in waiting[0]["detail"]) == (
        [jobs[3].id, jobs[2].id],
        True,
    )
    await world.ok("PATCH", "/apps/partner/limits/crm/settings", {"rate": "3/hour"})
    assert await server.claim_ids() == [jobs[2].id]


@pytest.mark.parametrize("path", ["types/send", "queues/mail"])
async def test_a_paused_type_or_queue_accepts_jobs_and_holds_them_for_a_time_or_until_resumed(world, path):
    pause = (await world.ok("POST", f"/apps/shop/{path}/pause", {"note": "mail is down"}))["pause"]
    assert (pause["by"], pause["until"], pause["note"]) == ("admin", None, "mail is down")
    jobs, free, server = (
        [await shop.send.enqueue() for _ in range(2)],
        await shop.echo.enqueue(),
        await world.puppet(),
    )
    assert (await world.get("/overview"))["waiting"][0]["id"] == free.id
    assert (await server.drain(), await world.facts(jobs, "reason")) == ([free.id], ["paused"] * 2)
    assert not (await world.ok("POST", f"/apps/shop/{path}/resume"))["paused"]
    lease = await server.take()
    until_then = (await world.ok("POST", f"/apps/shop/{path}/pause", {"for": "700ms"}))["pause"]["until"]
    await server.finish(lease)
    await server.run()
    assert datetime.fromisoformat((await world.job(jobs[1]))["started_at"]) >= datetime.fromisoformat(
        until_then
    )


@pytest.mark.parametrize("fair", [True, False])
async def test_tenants_take_turns_unless_the_app_says_otherwise(world, fair):
    await world.ok("PATCH", "/apps/shop/settings", {"fair": fair})
    tenants = ["big"] * 4 + ["small", None, "small"]
    await shop.app.enqueue_many(shop.echo.options(tenant=tenant).prepare() for tenant in tenants)
    expected = ["big", "small", None, "big", "small", "big", "big"] if fair else tenants
    assert [job["tenant"] for job in (await world.get("/overview"))["waiting"]] == expected
    server = await world.puppet()
    await world.restart_scheduler()
    assert [(await server.take()).tenant for _ in tenants] == expected


async def test_a_job_that_claims_its_slots_keeps_its_start_under_a_limit_until_it_begins(world):
    push, pull, server = await partner(world, rate="1/200ms")
    await world.ok("PATCH", "/apps/partner/types/push/settings", {"slots": 2})
    large, small = await push.enqueue(), await pull.enqueue()
    [lease] = await server.claim(1)
    await world.pass_time("300ms")
    assert await server.claim() == []
    await server.offer(reports=[Report(lease.job_id, lease.token, active=True)])
    await server.take()
    began, following = map(datetime.fromisoformat, await world.facts([large, small], "started_at"))
    assert following - began >= timedelta(milliseconds=200)


async def test_a_large_job_that_ends_at_once_does_not_count_the_wait_for_its_slots(world):
    job, server = await shop.export.enqueue(), await world.puppet()
    [lease] = await server.offer(1)
    claimed_at = (await world.job(job))["started_at"]
    await server.offer(
        outcomes=[Outcome(job.id, lease.token, "completed")],
        reports=[Report(job.id, lease.token, active=True)],
    )
    ended = await world.job(job)
    assert claimed_at < ended["started_at"] == ended["finished_at"]


async def test_a_lease_that_was_lost_for_a_whole_period_asks_its_rate_limit_again(world):
    push, _, server = await partner(world, rate="1/300ms")
    *_, other = await partner(world, rate="1/300ms")
    first, second = await push.enqueue(), await push.enqueue()
    assert await server.offer(1, keep=False)
    assert (await other.take()).job_id == second.id
    assert (await server.take()).job_id == first.id
    earlier, later = map(datetime.fromisoformat, await world.facts([second, first], "started_at"))
    assert later - earlier >= timedelta(milliseconds=300)
