"""Limits, back-offs, quotas and tenants' terms by every route, with the real services."""

import asyncio
from datetime import UTC, datetime

import asyncpg
import pytest

from jobyard import App, Context, Full, Invalid
from jobyard.durations import Duration
from jobyard.messages.leases import LogLine, Report
from tests.support.signing_in import session_cookie
from tests.support.waiting import until

LEAVER = "Müller & Söhne/1.*"
_TABLES = "SELECT ARRAY(SELECT tablename FROM pg_tables WHERE schemaname = 'jobyard')"


async def handler(ctx: Context, n: int = 0) -> None: ...


def make_app():
    app = App("saas", tenant_max_waiting=3)
    app.queue("ledger", block_on_failure=True)
    return app, app.job(name="sync", limit=app.limit("crm", concurrency=1, per_tenant=True))(handler)


@pytest.fixture
async def saas(yard):
    app, sync = make_app()
    await yard.register(app)
    return app, sync, await yard.puppet(app)


async def test_every_route_debounces_and_is_refused_past_the_quota(yard, saas, monkeypatch):
    (app, sync, _), connection = saas, await yard.connect()
    job = {"app": "saas", "type": "sync"}

    async def over_nats(n, **options):
        return (await sync.options(**options).enqueue(n)).id

    async def over_http(n, **options):
        app, own = make_app()
        with monkeypatch.context() as patch:
            patch.delenv("JOBYARD_NATS_URL")
            try:
                return (await own.options(**options).enqueue(n)).id
            finally:
                await app.close()

    async def in_a_transaction(n, **options):
        async with connection.transaction():
            return await over_nats(n, conn=connection, **options)

    async def in_a_batch_of_two_apps(n, **options):
        jobs = [{"app": "shop", "type": "echo"}, job | options | {"args": {"n": n}}]
        status, answer = await yard.call("POST", "/jobs/batch", {"jobs": jobs})
        if status >= 400:
            raise {429: Full, 422: Invalid}[status](answer["detail"])
        return answer["ids"][1]

    edit = {"tenant": "acme", "unique": "doc", "debounce": "1h"}
    first = await over_nats(0, **edit)
    for _ in range(2):
        await over_nats(0, tenant="acme")
    for n, route in enumerate((over_nats, over_http, in_a_transaction, in_a_batch_of_two_apps), 1):
        assert await route(n, **edit) == first
        await yard.wait(first, "waiting", reason="debounce", args={"n": n})
        with pytest.raises(Full, match='"acme" would have more than 3 waiting jobs'):
            await route(n, tenant="acme")
        with pytest.raises(Invalid, match="also give `unique`"):
            await route(n, debounce="1h")
    with pytest.raises(Full):
        await app.enqueue_many(sync.options(tenant="globex").prepare() for _ in range(4))
    with pytest.raises(asyncpg.DataError, match="max_delay: it bounds"):
        await yard.sql("""SELECT jobyard.enqueue('saas', 'sync', '{}', '{"max_delay": "1s"}')""")
    assert (await yard.get("/jobs/count", app="saas"))["count"] == 3
    assert (await yard.get("/jobs/count", app="shop"))["count"] == 1
    assert "start it now" in (await yard.get(f"/jobs/{first}/explain"))["message"]
    cookie = await session_cookie(url := f"http://127.0.0.1:{yard.port}", yard.token)
    for tenant, is_full in (("acme", True), ("globex", False)):
        async with yard.http.get(f"{url}/tenant?name={tenant}", headers=cookie) as page:
            assert (page.status, "its quota of 3 waiting jobs" in await page.text()) == (200, is_full)


async def test_each_hold_is_explained_shown_on_the_tenants_page_and_lifted_by_its_way_out(yard, saas):
    (_, sync, server), acme = saas, {"tenant": "acme"}
    _, second, third = [await sync.options(**acme).enqueue() for _ in range(3)]
    cookie = await session_cookie(url := f"http://127.0.0.1:{yard.port}", yard.token)

    async def is_held(job, reason, words, on_the_page):
        assert await server.claim() == []
        explanation = await yard.get(f"/jobs/{job.id}/explain")
        assert explanation["reason"] == reason and words in explanation["message"], explanation
        assert job.id in [each["id"] for each in (await yard.get("/jobs", reason=reason))["items"]]
        assert (await yard.get("/apps/saas/backlog"))["ready_jobs"] == 0
        assert job.id in [each["id"] for each in (await yard.get("/overview"))["waiting"]]
        limits = (await yard.get("/figures", **acme))["limits"]
        assert on_the_page in limits[0]["description"] and limits[0]["holds"], limits
        for path, shown in (("/tenant?name=acme", on_the_page), (f"/jobs/{job.id}", words)):
            async with yard.http.get(url + path, headers=cookie) as page:
                assert shown in await page.text()

    first = await server.take()
    await is_held(second, "concurrency_limit", "The limit crm allows 1 job at once", "for each tenant")
    await yard.ok("PATCH", "/apps/saas/limits/crm/settings", {"concurrency": 2}, **acme)
    assert await server.claim_ids() == [second.id]
    await is_held(third, "concurrency_limit", "raise its concurrency", "2 jobs at once for this tenant")

    await server.finish(first, kind="snooze", delay=Duration(hours=1), hold_limit=True)
    await is_held(third, "rate_limit", "an operator can end the back-off", "A back-off of the limit crm")
    await yard.ok("POST", "/apps/saas/tenant/pause", {"note": "unpaid"}, **acme)
    await yard.act("end-back-off", third)
    await is_held(third, "paused", "Resume the tenant acme", "The tenant is paused")

    own = (await yard.ok("POST", "/tokens", {"name": "own", "role": "admin", "tenants": ["acme"]}))["token"]
    for route, body in (
        ("POST /apps/saas/tenant/resume", None),
        ("PATCH /apps/saas/settings", {"tenant_max_waiting": 99}),
        ("DELETE /tenant", None),
    ):
        assert (await yard.call(*route.split(), body, token=own, **acme))[0] == 403
    stale = {"If-Match": '"1"'}
    assert (await yard.call("POST", "/apps/saas/tenant/resume", headers=stale, **acme))[0] == 412
    await yard.ok("POST", "/apps/saas/tenant/resume", **acme)
    assert await server.claim_ids() == [third.id]

    overrides = await yard.get("/apps/saas/overrides")
    assert overrides["tenants"] == {"acme": {"limits": {"crm": {"concurrency": 2}}}}
    assert (await yard.ok("PUT", "/apps/saas/overrides", overrides))["count"] == 0
    assert (await yard.ok("PUT", "/apps/saas/overrides", {}))["count"] == 1
    assert (await yard.get("/apps/saas/tenants"))["items"] == []


async def test_one_command_deletes_all_that_is_stored_of_a_tenant_and_nothing_else(yard, saas):
    _, sync, server = saas
    leaving = sync.options(tenant=LEAVER)
    await yard.ok("PATCH", "/apps/saas/settings", {"tenant_max_waiting": 9}, tenant=LEAVER)
    await yard.ok("POST", "/tokens", {"name": "theirs", "role": "user", "tenants": [LEAVER]})
    await yard.ok("POST", "/apps/saas/tasks", {"name": "nightly", "type": "sync", "tenant": LEAVER})
    done = await leaving.enqueue()
    await server.run()
    await leaving.options(queue="ledger").enqueue()
    lease = await server.take()
    line = LogLine(0, datetime.now(UTC), "INFO", "", LEAVER)
    await server.offer(reports=[Report(lease.job_id, lease.token, lines=[line])])
    await server.finish(lease, kind="fail", error="ValueError")
    await leaving.enqueue()
    running = await server.take()
    await leaving.options(delay="1h").enqueue()
    await sync.options(tenant=LEAVER, conn=await yard.connect()).enqueue()
    behind = await sync.options(tenant="stays", queue="ledger", depends_on=[done]).enqueue()

    found = await yard.ok("DELETE", "/tenant", tenant=LEAVER, dry_run="true")
    assert (found["jobs"], found["tasks"], found["tokens"]) == (5, 1, ["theirs"])
    deleting = asyncio.create_task(yard.command("tenants", "delete", LEAVER, "--yes"))
    await until(lambda: running.token in server.stops)
    await server.finish(running, kind="stopped")
    code, output = await deleting
    assert code == 0 and "with 5 jobs, 1 task and 1 token" in output, output

    assert await server.drain() == [behind.id]
    await yard.count()
    await yard.events()
    naming = "SELECT count(*) FROM jobyard.{} t WHERE strpos(t::text, 'Müller') > 0"
    left = {table for table in await yard.sql(_TABLES) if await yard.sql(naming.format(table))}
    assert left <= {"audit", "event_log", "receipts"}
    assert {each["action"] for each in (await yard.get("/audit", q="Müller"))["items"]} == {
        *("delete_tenant", "revoke_token")
    }
    assert await yard.sql("SELECT count(*) FROM jobyard.attempts WHERE job_id <> $1", behind.id) == 0
