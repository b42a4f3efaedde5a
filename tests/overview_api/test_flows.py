"""What the API shows of flows, and what it lets operators do to them."""

import json
from urllib.parse import quote

import pytest

from tests.support import shop
from tests.support.signing_in import session_cookie
from tests.support.staged_flows import APPROVAL, raw, stage_on
from tests.support.waiting import until


@pytest.fixture
async def stage(yard):
    return await stage_on(yard)


async def steps(yard, job_id, *fields, **query):
    items = (await yard.get(f"/jobs/{job_id}/steps", **query))["items"]
    return [tuple(step[field] for field in fields) for step in items]


async def ids(yard, **query):
    return [job["id"] for job in (await yard.get("/jobs", **query))["items"]]


async def test_each_wait_is_explained_and_found_and_counts_in_no_backlog_or_line(yard, stage):
    sleeping = await stage.sleep(await stage.begin())
    asking = await stage.wait_for(await stage.begin(queue="mail"))
    behind = await shop.echo.options(queue="mail").enqueue()
    changed = await stage.changed()
    parent = await stage.begin()
    done, failed, running = await stage.run_all(parent, 3)
    await stage.server.finish(done)
    await stage.server.finish(failed, kind="fail")
    await yard.wait(parent.job_id, "waiting", detail="Waiting for 1 of its 3 children; 1 did not complete")

    explained = {}
    for reason, job_id, way_out in (
        ("sleep", sleeping, "ends the sleep sooner"),
        ("signal", asking, 'the signal "approval". It goes on when someone sends'),
        ("children", parent.job_id, "retry the 1 job that did not complete"),
        ("changed", changed, 'has not made "charge". Deploy code that fits'),
    ):
        found = explained[reason] = await yard.get(f"/jobs/{job_id}/explain")
        assert (found["reason"], found["ahead"], way_out in found["message"]) == (reason, None, True), found
        assert bool(found["expected_start"]) == (reason == "sleep")
        assert await ids(yard, reason=reason) == [job_id]
        assert await yard.facts([job_id], "queue_seconds", "late") == [(None, False)]
    assert explained["children"]["blocked_by"] == [running.job_id]
    assert (await yard.get(f"/jobs/{behind.id}/explain"))["expected_start"] is None
    listed = (await yard.get("/overview"))["waiting"]
    assert [job["id"] for job in listed if job["expected_start"]] == [sleeping]
    backlog = await yard.get("/apps/shop/backlog")
    assert (backlog["ready_jobs"], backlog["oldest_ready_seconds"], backlog["running_jobs"]) == (0, 0, 1)
    assert (await yard.get(f"/jobs/{(await shop.echo.enqueue()).id}/explain"))["ahead"] == 0

    # Sleeps end in bulk only where they are asked for by name. A flow that is due is in line like any job.
    for wanted, count in (({"app": "shop"}, 0), ({"reason": "sleep"}, 1)):
        assert await yard.ok("POST", "/jobs/bulk", {"action": "start", "filter": wanted}) == {"count": count}
    assert await yard.facts([sleeping], "reason") == ["no_slot"]
    assert await ids(yard, reason="sleep") == []
    assert await steps(yard, sleeping, "state") == [("completed",), ("completed",)]
    assert (await yard.get("/apps/shop/backlog"))["ready_jobs"] == 2


async def test_steps_give_each_calls_value_error_and_jobs_in_pages(yard, stage, monkeypatch):
    lease = await stage.begin()
    await stage.call(lease, "step", "notify", error_type="OSError", error="no route")
    [child] = await stage.run_all(lease, 1, "run", "label")
    await stage.server.finish(child, result=raw("LBL-7"))
    lease = await stage.server.take()
    job_id = await stage.sleep(lease)
    assert await steps(yard, job_id, "name", "kind", "state", "value", "error_type") == [
        ("charge", "step", "completed", {"payment": 2**70 + 1}, None),
        ("notify", "step", "failed", None, "OSError"),
        ("label", "run", "completed", "LBL-7", None),
        ("cool-off", "sleep", "waiting", None, None),
    ]
    [(job,)] = await steps(yard, job_id, "job", cursor=2, limit=1)
    assert (job["id"], job["state"]) == (child.job_id, "completed")
    assert await ids(yard, parent=job_id) == [child.job_id]
    assert await yard.get(f"/jobs/{child.job_id}/steps") == {"items": [], "next": None}
    assert (await yard.call("GET", f"/jobs/{job_id}/steps", cursor="first"))[0] == 400

    # Someone who saw an earlier sleep does not end this one.
    assert (await yard.call("POST", f"/jobs/{job_id}/start", if_calls=3))[0] == 409
    await yard.act("cancel", job_id)
    assert await steps(yard, job_id, "state", cursor=3) == [("interrupted",)]
    monkeypatch.setattr("jobyard.limits.BATCH_BYTES", 10)
    page = await yard.get(f"/jobs/{job_id}/steps")
    assert (len(page["items"]), page["next"]) == (1, "1")


async def test_a_signal_is_checked_kept_once_and_shown_until_it_is_taken(yard, stage):
    job_id = await stage.wait_for(await stage.begin(), timeout="2 days")
    assert await steps(yard, job_id, "signals", "schema", cursor=1) == [(["approval"], APPROVAL)]

    async def send(name, value, **options):
        path = f"/jobs/{job_id}/signals/{quote(name, safe='')}"
        status, answer = await yard.call("POST", path, {"value": value}, **options)
        return status, answer.get("detail")

    for name, value, status, cause in (
        ("approval", None, 422, "value: give an object, not null"),
        ("approval", {"bye": "ann"}, 422, 'value: unknown field "bye"'),
        ("approval", {"by": "ann", "on": "Monday"}, 422, "value: on: "),
        ("a/b", 1, 422, "name: give 1 to 256 characters"),
        ("a\0", 1, 422, "name: "),
        ("other", "x" * 300_000, 413, "value"),
    ):
        answer = await send(name, value)
        assert answer[0] == status and cause in answer[1], answer
    assert (await send("größe 50%?", "\0"))[0] == 200
    assert await yard.facts([job_id], "reason") == ["signal"]
    once = {"headers": {"Idempotency-Key": "first"}}
    for _ in range(2):
        assert (await send("approval", "x", **once))[0] == 422
    for _ in range(2):
        assert (await send("approval", {"by": "ann"}, **once))[0] == 200
    other, approval = (await yard.get(f"/jobs/{job_id}/signals"))["items"]
    assert (other["name"], other["value"], other["by"]) == ("größe 50%?", "\0", "admin")
    assert (await yard.get(f"/jobs/{job_id}/signals", limit=1))["next"] == str(approval["id"])

    lease = await stage.server.take()
    await stage.call(lease, "wait_for", "approval", signal_id=other["id"], signals=["x"], error="it is odd")
    taken = {"signal_id": approval["id"], "signals": ["approval"], "value": raw({"by": "ann"})}
    await stage.call(lease, "wait_for", "approval", **taken)
    await stage.wait(lease, "wait_for", "approval", signals=["approval"], schema=raw({"type": "integer"}))
    assert (await send("approval", {"by": "ann"}, **once))[0] == 200
    [kept] = (await yard.get(f"/jobs/{job_id}/signals"))["items"]
    assert (kept["state"], kept["error"]) == ("set_aside", "it is odd")
    assert await steps(yard, job_id, "value", cursor=1) == [({"by": "ann"},), (None,)]
    await yard.act("cancel", job_id)
    assert (await send("approval", "x"))[0] == 409


async def test_a_broken_schema_breaks_neither_the_page_nor_a_signal(yard, stage):
    broken = raw({"properties": 7, "$ref": "#/$defs/none", "$defs": []})
    job_id = await stage.wait(await stage.begin(), "wait_for", "go", signals=["go"], schema=broken)
    site = f"http://127.0.0.1:{yard.port}"
    async with yard.http.get(f"{site}/jobs/{job_id}", headers=await session_cookie(site, yard.token)) as page:
        assert "It waits for a signal" in await page.text()
    assert (await yard.ok("POST", f"/jobs/{job_id}/signals/go", {"value": 1}))["reason"] == "no_slot"


async def test_failed_children_are_retried_and_a_completed_flow_is_rerun_from_a_step(yard, stage):
    lease = await stage.begin()
    job_id, (done, failed, running) = lease.job_id, await stage.run_all(lease, 3)
    assert (await yard.call("POST", f"/jobs/{job_id}/retry-children"))[0] == 409
    status, problem = await yard.call("POST", f"/jobs/{job_id}/start")
    assert (status, "waiting for its children" in problem["detail"]) == (409, True)
    await stage.server.finish(done)
    await stage.server.finish(failed, kind="fail")

    async def failures():
        return (await yard.job(job_id))["flow"]["children"]["failed"]

    await until(failures)
    assert await ids(yard, parent=job_id, state="failed") == [failed.job_id]
    await yard.act("retry-children", job_id)
    assert (await stage.server.run()).job_id == failed.job_id
    await stage.server.finish(running)
    await stage.server.run()
    [(children,)] = await steps(yard, job_id, "children", cursor=1)
    assert {name: jobs for name, jobs in children.items() if jobs} == {"total": 3, "completed": 3}

    status, problem = await yard.call("POST", f"/jobs/{job_id}/retry", from_step="chrage")
    assert (status, problem["field"], "charge" in problem["detail"]) == (422, "from_step", True)
    assert (await yard.ok("POST", f"/jobs/{job_id}/retry", from_step="charge"))["state"] == "waiting"
    assert await steps(yard, job_id) == []


async def test_a_tenants_token_cannot_put_failed_children_back_into_a_shared_lane(yard, stage):
    body = {"name": "acme", "role": "operator", "tenants": ["acme"]}
    token, lease = (await yard.ok("POST", "/tokens", body))["token"], await stage.begin(tenant="acme")
    jobs = [raw({"app": "shop", "type": "echo", "tenant": "acme", "queue": "mail"})] * 2
    job_id = await stage.wait(lease, "run_all", "emails", jobs=jobs)
    await stage.server.run("fail")
    await stage.server.take()
    status, problem = await yard.call("POST", f"/jobs/{job_id}/retry-children", token=token)
    assert (status, "per_tenant" in problem["detail"]) == (403, True)
    await yard.act("retry-children", job_id)


@pytest.mark.parametrize("is_nested", [False, True])
async def test_nor_can_it_do_so_by_retrying_their_flow(yard, stage, is_nested):
    body = {"name": "acme", "role": "operator", "tenants": ["acme"]}
    acme = {"token": (await yard.ok("POST", "/tokens", body))["token"]}
    lease = await stage.begin(tenant="acme")
    job_id = lease.job_id
    if is_nested:
        [lease] = await stage.run_all(lease, 1, tenant="acme")
    [child] = await stage.run_all(lease, 1, tenant="acme", queue="mail")
    await stage.server.finish(child, kind="fail")
    for _ in range(1 + is_nested):
        await stage.server.run("fail")
    await yard.wait(job_id, "failed")

    for query in ({"from_step": "photos"}, {}):
        status, problem = await yard.call("POST", f"/jobs/{job_id}/retry", **query, **acme)
        assert status == 403 and "per_tenant" in problem["detail"], query
    bulk = {"action": "retry", "filter": {"app": "shop"}}
    assert await yard.ok("POST", "/jobs/bulk", bulk, **acme) == {"count": 0}
    assert (await yard.ok("POST", "/jobs/bulk", bulk | {"dry_run": True}))["count"] == 2 + is_nested

    # From an earlier call, the flow forgets its children. Its code decides anew, as in a flow just enqueued.
    await yard.ok("POST", f"/jobs/{job_id}/retry", from_step="charge", **acme)
    assert (await stage.server.take()).job_id == job_id
    assert await yard.facts([child.job_id], "state") == ["failed"]


async def test_a_flow_with_a_failed_undo_job_is_found_until_that_has_completed(yard, stage):
    job_id, refund = await stage.badly_undone()
    assert (await yard.job(job_id))["detail"].endswith("no such address. 1 undo job did not complete")
    assert await ids(yard, undo_failed="true") == [job_id]
    assert job_id not in await ids(yard, undo_failed="false")
    undo = [job for (job,) in await steps(yard, job_id, "job", cursor=1)]
    assert [(each["state"], each["id"] == refund) for each in undo] == [
        ("completed", False),
        ("failed", True),
    ]
    await yard.act("retry", refund)
    await stage.server.run()

    async def is_gone():
        return not await ids(yard, undo_failed="true")

    await until(is_gone)
    assert (await yard.job(job_id))["detail"].endswith("Its undo jobs have run")


async def test_values_signals_and_children_stay_with_their_tenant(yard, stage):
    async def token(role, tenant):
        body = {"name": f"{role} of {tenant}", "role": role, "tenants": [tenant]}
        return {"token": (await yard.ok("POST", "/tokens", body))["token"]}

    acme, rival, user = (
        await token("viewer", "acme"),
        await token("admin", "rival"),
        await token("user", "acme"),
    )
    lease = await stage.begin(tenant="acme")
    [child] = await stage.run_all(lease, 1, "run", "label", tenant="rival")
    job_id = lease.job_id
    assert (await yard.get(f"/jobs/{job_id}/explain", **acme))["blocked_by"] == []
    await stage.server.finish(child, result=raw("the rival's"))
    await stage.wait_for(await stage.server.take())
    await yard.ok("POST", f"/jobs/{job_id}/signals/note", {"value": "confidential"})

    own = await yard.get(f"/jobs/{job_id}/steps", **acme)
    assert own["items"][0]["value"] and own["items"][1]["job"]["id"] is None
    assert "the rival's" not in json.dumps(own)
    assert await ids(yard, parent=job_id, **acme) == await ids(yard, parent=job_id, **rival) == []
    assert await ids(yard, **rival) == [child.job_id]
    for outsider in (rival, user):
        for route in ("GET steps", "GET signals", "POST signals/approval", "POST retry-children"):
            method, path = route.split()
            assert (await yard.call(method, f"/jobs/{job_id}/{path}", **outsider))[0] == 404
    assert (await yard.call("POST", f"/jobs/{job_id}/signals/note", **acme))[0] == 403
    assert len((await yard.get(f"/jobs/{job_id}/signals", **acme))["items"]) == 1
    assert "confidential" not in json.dumps([await yard.get("/audit"), await yard.events()])
