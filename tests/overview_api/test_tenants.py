"""Whatever another tenant does, a token that is limited to one tenant is shown the same."""

import re

from jobyard import App
from jobyard_overview.dashboard.pages import SCREENS
from jobyard_overview.routes import ROUTES
from tests.support import shop
from tests.support.signing_in import session_cookie
from tests.support.waiting import until
from tests.upgrade.views import differences

NAMES = {"types": "pay", "tasks": "ours", "queues": "ledger", "limits": "bank"}
# These are for all tenants or for none, or never end.
NOT_FOR_A_TENANT = r".*/forecast|.*/(overrides|subscribers|events|preview)"


def timeless(shown):
    """Without what changes as time passes: where a span begins, the periods with no job, and rates."""
    if isinstance(shown, list):
        return [timeless(each) for each in shown]
    if not isinstance(shown, dict):
        return shown
    kept = {
        name: timeless(each) for name, each in shown.items() if name not in ("since", "completed_per_hour")
    }
    if "trend" in kept:
        kept["trend"] = sum(kept["trend"])
    if "periods" in kept:
        kept["periods"] = [each for each in kept["periods"] if each["completed"] or each["failed"]]
    return kept


async def test_nothing_of_another_tenant_shows_on_any_route_or_page(yard):
    app = App("vault")
    app.queue("ledger")
    app.job(name="pay", limit=app.limit("bank", rate="99/1s"))(shop.echo.handler)
    app.job(name="post")(shop.echo.handler)
    await yard.register(app)
    new = {"name": "acme", "role": "admin", "tenants": ["acme"]}
    token = (await yard.ok("POST", "/tokens", new))["token"]
    server = await yard.puppet(app, slots=8)

    async def enqueue(tenant, type="pay", **options):
        return (await yard.ok("POST", "/jobs", {"app": "vault", "type": type, "tenant": tenant, **options}))[
            "id"
        ]

    def paths(templates):
        named = [
            re.sub(r"(\w+)/\{name\}", lambda kind: f"{kind[1]}/{NAMES[kind[1]]}", each) for each in templates
        ]
        return {
            each.format(app="vault", id=id)
            for each in named
            for id in ([our_error] if each.startswith("/errors") else ours)
        }

    async def answers():
        await yard.count()
        reads = [each.path for each in ROUTES if each.method == "GET"]
        found = {
            path: await yard.get(path, token=token, **{"tenant": "acme"} if path.endswith("/tenant") else {})
            for path in paths(each for each in reads if not re.fullmatch(NOT_FOR_A_TENANT, each))
        }
        found["/figures of acme"] = await yard.get("/figures", tenant="acme", token=token)
        found["jobs of our error"] = await yard.get("/jobs", error_group=our_error, token=token)
        found["/apps/vault/backlog"].pop("oldest_ready_seconds")
        return timeless(found)

    async def pause(note):
        await yard.ok("POST", "/apps/vault/types/post/pause", {"note": note})
        await yard.ok("POST", "/apps/vault/queues/ledger/pause", {"note": note})

    await yard.ok("POST", "/apps/vault/tasks", {"name": "ours", "type": "pay"}, token=token)
    await pause("globex has not paid")
    ours = [await enqueue("acme")]
    await server.run("fail", error="ValueError: of acme")
    await enqueue("acme")
    await server.run()
    await yard.count()
    [our_error] = [each["id"] for each in (await yard.get("/errors"))["items"]]
    ours.append(await enqueue("acme"))
    await server.take()
    ours += [await enqueue("acme", "post"), await enqueue("acme", queue="ledger", key="9")]
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers"))
    before = await answers()

    await yard.ok("POST", "/apps/vault/tasks", {"name": "globex", "type": "pay", "tenant": "globex"})
    await yard.ok("POST", "/tokens", {"name": "globex", "role": "user", "tenants": ["globex"]})
    await yard.ok("PATCH", "/apps/vault/settings", {"tenant_max_waiting": 99}, tenant="globex")
    # It meets the same error later, and one of its own.
    for kind, error in (("completed", None), ("fail", "ValueError: of globex"), ("fail", "globexError")):
        failed = await enqueue("globex")
        await server.run(kind, error=error)
    running = [await enqueue("globex"), await enqueue("globex")]
    server.server.cpu_load = 0.9
    await server.claim()
    await enqueue("globex", queue="ledger", key="globex")
    await enqueue("globex", "post", priority=0)

    async def has_load():
        await server.beat()
        return [
            (each["active_slots"], each["cpu_load"]) for each in (await yard.get("/overview"))["servers"]
        ] == [(3, 0.9)]

    await until(has_load)
    after = await answers()
    for each in (before, after):
        # Its words say how long the job has waited so far.
        for path in paths(["/jobs/{id}/explain"]):
            assert "globex" not in each[path].pop("message")
    assert list(differences(before, after)) == []
    assert [(each["count"], each["message"]) for each in after["/errors"]["items"]] == [
        (1, "ValueError: of acme")
    ]
    assert (after["/figures"]["completed"], after["/figures"]["failed"]) == (1, 1)
    groups = {each["id"]: each["count"] for each in (await yard.get("/errors"))["items"]}
    assert groups.pop(our_error) == 2
    [their_error] = groups
    assert (await yard.call("GET", f"/errors/{their_error}", token=token))[0] == 404
    for path in ("/errors", f"/errors/{our_error}", "/figures", "/figures/types"):
        assert (await yard.call("GET", path, token=token, tenant="globex"))[0] == 404, path
    for group, count in ((our_error, 1), (their_error, 0)):
        retry = {"action": "retry", "filter": {"error_group": group}, "dry_run": True}
        assert (await yard.ok("POST", "/jobs/bulk", retry, token=token))["count"] == count
    assert [(each["active_slots"], each["cpu_load"]) for each in after["/overview"]["servers"]] == [(1, None)]

    # Someone who sees both tenants links their work.
    skipped, waiting = await enqueue("acme", depends_on=[failed]), await enqueue("acme", depends_on=running)
    ours += [skipped, waiting]
    await yard.ok("POST", "/apps/vault/tasks", {"name": "first", "type": "pay"}, token=token)
    await yard.ok("PATCH", "/apps/vault/tasks/globex", {"after": "first"})
    await yard.ok("PATCH", "/apps/vault/tasks/ours", {"after": "globex"})
    shown = await answers()
    assert shown[f"/jobs/{skipped}"]["error"] == "a job that it depends on did not complete"
    assert shown[f"/jobs/{waiting}"]["detail"].startswith("Waiting for another job")
    # The audit log has the change as it was made.
    del shown["/audit"]
    for method, path, body in (
        ("PATCH", "/apps/vault/tasks/first", {"after": "ours"}),
        ("PATCH", "/apps/vault/tasks/first", {"after": "globe"}),
        ("GET", "/apps/vault/tasks/globe", None),
        ("DELETE", "/tokens/globe", None),
    ):
        status, shown[method, path, str(body)] = await yard.call(method, path, body, token=token)
        assert status in (404, 422)
    cookie = await session_cookie(url := f"http://127.0.0.1:{yard.port}", token)
    for path in paths(each.path for each in SCREENS) - {"/audit", "/tenant"} | {"/tenant?name=acme"}:
        async with yard.http.get(url + path, headers=cookie) as page:
            assert page.status == 200, path
            shown["page", path] = await page.text()
    assert "1 of 8" in shown["page", "/"] and "CPU load" not in shown["page", "/"]
    assert [
        path for path, answer in shown.items() if re.search(rf"globex|[Jj]ob {failed}\b", str(answer))
    ] == []
    assert "globex has not paid" in (await yard.get(f"/jobs/{ours[2]}/explain"))["message"]
