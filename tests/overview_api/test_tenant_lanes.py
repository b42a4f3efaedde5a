"""Queues whose tenants have lanes of their own, and what a limited token may do in those that are shared."""

import json

from tests.support import shop

LEDGER, MAIL = "/apps/shop/queues/ledger", "/apps/shop/queues/mail"
POST = {"app": "shop", "type": "post", "args": {"account": "9"}}


async def token_for(yard, *tenants, role="operator"):
    return (await yard.ok("POST", "/tokens", {"name": tenants[0], "role": role, "tenants": tenants}))["token"]


async def post(yard, tenant, account="9", **options):
    return (await shop.post.options(tenant=tenant, **options).enqueue(account)).id


async def lanes(yard, **query):
    """One at a time, so that every cursor is tried."""
    page, found = {"next": None}, []
    while not found or page["next"]:
        page = await yard.get(
            f"{LEDGER}/lanes", limit=1, **query | ({"cursor": page["next"]} if found else {})
        )
        found += [(lane["tenant"], lane["key"], lane["status"], lane["length"]) for lane in page["items"]]
        if not found:
            break
    return found


async def test_one_tenants_failure_blocks_only_its_own_lane_which_it_sees_and_clears(yard):
    await yard.override("queues/ledger", per_tenant=True)
    acme, globex, server = await token_for(yard, "acme"), await token_for(yard, "globex"), await yard.puppet()
    failed = (await yard.ok("POST", "/jobs", POST, token=acme))["id"]
    await server.run("fail")
    behind, of_globex = await post(yard, "acme"), await post(yard, "globex")
    by_sql = await yard.sql("SELECT (jobyard.enqueue_many($1))[1]", json.dumps([POST | {"tenant": "globex"}]))
    of_nobody = await post(yard, None)
    assert await server.claim_ids() == [of_globex, of_nobody]

    assert await lanes(yard, token=acme) == [("acme", "9", "error", 2)]
    assert await lanes(yard, token=globex, key="9") == [("globex", "9", "running", 2)]
    assert [each[0] for each in await lanes(yard, key="9")] == [None, "acme", "globex"]
    for token, line in ((acme, [failed, behind]), (globex, [of_globex, by_sql])):
        assert [
            job["id"] for job in (await yard.get(f"{LEDGER}/jobs", key="9", token=token))["items"]
        ] == line
    for path in ("lanes", "jobs"):
        assert (await yard.call("GET", f"{LEDGER}/{path}", tenant="acme", token=globex))[0] == 404
    for reason, job, first in (("blocked", behind, failed), ("queue", by_sql, of_globex)):
        assert [each["id"] for each in (await yard.get("/jobs", reason=reason))["items"]] == [job]
        why = await yard.get(f"/jobs/{job}/explain")
        assert (why["reason"], why["ahead"], why["blocked_by"]) == (reason, 1, [first])
    [blocked] = await yard.events("jobyard.events.shop.queue.*.*")
    assert (blocked["data"]["lane_tenant"], blocked["data"]["key"]) == ("acme", "9")

    await yard.ok("POST", f"/jobs/{failed}/skip", token=acme)
    retry = {"action": "retry", "filter": {}}
    assert (await yard.ok("POST", "/jobs/bulk", retry, token=acme))["count"] == 1
    assert await server.drain() == [behind, failed]


async def test_lanes_are_listed_by_tenant_and_key_and_each_has_a_rate_of_its_own(yard):
    await yard.override("queues/ledger", per_tenant=True, rate_limit=1)
    names = [(None, "b"), ("a", None), ("a", "b"), ("a", "b:1"), ("ab", "b"), ("c", "b")]
    firsts = [await post(yard, tenant, key or "") for tenant, key in names]
    seconds = [await post(yard, tenant, key or "") for tenant, key in names]
    both = await token_for(yard, "c", "a")
    assert [each[:2] for each in await lanes(yard)] == names
    assert [each[:2] for each in await lanes(yard, token=both)] == [*names[1:4], names[5]]
    assert [each[:2] for each in await lanes(yard, token=both, key="b")] == [names[2], names[5]]
    assert sorted(await (server := await yard.puppet()).drain()) == firsts

    def speed_up(tenant, key="b", **options):
        change, headers = {"rate_limit": 10**9}, {"Idempotency-Key": "same"}
        return yard.call(
            "PATCH", f"{LEDGER}/lanes", change, tenant=tenant, key=key, headers=headers, **options
        )

    assert [(await speed_up(each, token=both))[0] for each in ("a", "c", "ab")] == [200, 200, 404]
    assert sorted(await server.drain()) == [seconds[2], seconds[5]]
    await speed_up("ab", "unused")
    assert [each[:2] for each in await lanes(yard, token=both, status="empty")] == [names[2], names[5]]
    await yard.override("queues/ledger", rate_limit=None)
    assert len(await server.drain()) == 4
    status, problem = await yard.call("GET", f"{MAIL}/lanes", tenant="a")
    assert (status, "per_tenant" in problem["detail"]) == (400, True)


async def test_a_change_to_per_tenant_is_pending_until_the_queue_is_empty(yard):
    acme, server = await token_for(yard, "acme"), await yard.puppet()
    for wanted in (True, False):
        first = await post(yard, "acme")
        queue = await yard.override("queues/ledger", per_tenant=wanted)
        assert (queue["settings"]["per_tenant"], queue["pending"]) == (not wanted, {"per_tenant": wanted})
        second = await post(yard, "globex")
        assert (await yard.call("POST", "/jobs", POST | {"unique": "u"}, token=acme))[0] == (
            403 if wanted else 201
        )
        assert await server.claim_ids() == ([first] if wanted else [first, second])
        await server.finish(*server.held.values())
        await server.drain()
        queue = await yard.get(LEDGER)
        assert (queue["settings"]["per_tenant"], queue["pending"], queue["warnings"]) == (wanted, {}, [])

    # A job that comes back takes the kind of lane that the queue has by then.
    canceled = await post(yard, "acme")
    await yard.act("cancel", canceled)
    await yard.scheduler.stop()
    assert (await yard.override("queues/ledger", per_tenant=True))["pending"] == {}
    await yard.start_scheduler()
    await post(yard, None)
    assert (await yard.act("retry", canceled))["lane_tenant"] == "acme"
    assert canceled in await server.claim_ids()


async def test_a_limited_token_cannot_hold_up_a_shared_lane_in_any_way_but_can_clear_one(yard):
    acme, server, tasks = await token_for(yard, "acme", role="admin"), await yard.puppet(), "/apps/shop/tasks"
    blocking, left = await post(yard, "acme"), await post(yard, "acme")
    await server.run("fail")
    await yard.act("cancel", left)
    waiting = await post(yard, "acme")
    await yard.ok("POST", tasks, {"name": "theirs", "type": "echo", "tenant": "acme", "queue": "mail"})
    await yard.ok("POST", tasks, {"name": "own", "type": "echo"}, token=acme)
    echo = {"app": "shop", "type": "echo"}
    for method, path, body in [
        ("POST", "/jobs", POST),
        ("POST", "/jobs", echo | {"queue": "mail"}),
        ("POST", "/jobs/batch", {"jobs": [echo, POST]}),
        ("POST", f"/jobs/{left}/retry", None),
        ("POST", f"/jobs/{waiting}/pause", None),
        ("POST", tasks, {"name": "new", "type": "post", "args": {"account": "9"}}),
        ("POST", tasks, {"name": "new", "type": "echo", "queue": "mail"}),
        ("PATCH", f"{tasks}/own", {"queue": "mail"}),
        ("PATCH", f"{tasks}/own", {"type": "post", "args": {"account": "9"}}),
        ("PATCH", f"{tasks}/own/settings", {"queue": "mail"}),
        ("PATCH", f"{tasks}/theirs", {"every": "1s"}),
        ("POST", f"{tasks}/theirs/run", None),
    ]:
        status, problem = await yard.call(method, path, body, token=acme)
        assert (status, "per_tenant" in problem.get("detail", "")) == (403, True), (path, body)
    await yard.ok("PATCH", f"{tasks}/theirs/settings", {"enabled": False}, token=acme)
    assert (await yard.call("DELETE", f"{tasks}/theirs/settings", token=acme))[0] == 403
    for dry_run in (True, False):
        retry = {"action": "retry", "filter": {}, "dry_run": dry_run}
        assert (await yard.ok("POST", "/jobs/bulk", retry, token=acme))["count"] == 1
    assert await server.drain() == [blocking, waiting]

    await yard.override("queues/mail", per_tenant=True)
    await yard.ok(
        "POST", tasks, {"name": "new", "type": "post", "args": {"account": "9"}, "queue": "mail"}, token=acme
    )
    assert (await yard.ok("POST", f"{tasks}/new/run", token=acme))["lane_tenant"] == "acme"
