from jobyard import App
from jobyard_scheduler.maintenance.retention import Retention
from tests.support import shop


def failure(exception, function, message):
    text = f'Traceback (most recent call last):\n  File "mill.py", line 3, in {function}\n    go()\n'
    return {"error": f"{exception}: {message}", "traceback": f"{text}{exception}: {message}\n"}


async def release(yard, version):
    app = App("mill", version=version)
    grind = app.job(name="grind", attempts=1, backoff="1h")(shop.echo.handler)
    await yard.register(app)
    return grind, await yard.puppet(app)


async def groups(yard, *fields, **query):
    await yard.count()
    return [tuple(each[name] for name in fields) for each in (await yard.get("/errors", **query))["items"]]


async def test_failures_are_grouped_by_cause_and_one_request_retries_a_group(yard):
    grind, server = await release(yard, "1.0")
    for number in range(3):
        await grind.enqueue()
        await server.run("error", **failure("KeyError", "load", number))
    grind, server = await release(yard, "1.1")
    for cause, attempts in ((("KeyError", "load"), 2), (("KeyError", "save"), 1), (("OSError", "save"), 2)):
        await grind.options(attempts=attempts).enqueue()
        await server.run("error", **failure(*cause, "latest"))
    fields = ("exception", "place", "count", "failed_jobs", "waiting_jobs", "first_release", "last_release")
    first, *others = await groups(yard, *fields)
    assert first == ("KeyError", "mill.py:3 in load", 4, 3, 1, "1.0", "1.1")
    assert sorted(others) == [
        ("KeyError", "mill.py:3 in save", 1, 1, 0, "1.1", "1.1"),
        ("OSError", "mill.py:3 in save", 1, 0, 1, "1.1", "1.1"),
    ]
    page = await yard.get("/errors", limit=2)
    assert len((await yard.get("/errors", limit=2, cursor=page["next"]))["items"]) == 1
    group = await yard.get(f"/errors/{page['items'][0]['id']}", hours=1)
    assert (group["message"], sum(group["trend"]), len(group["trend"])) == ("KeyError: latest", 4, 13)

    retry = {"action": "retry", "filter": {"error_group": group["id"], "state": "failed"}}
    assert (await yard.ok("POST", "/jobs/bulk", retry))["count"] == 3
    # The job that fails anew leaves its old group at once, before that failure has been counted.
    await server.run("error", **failure("OSError", "save", "again"))
    assert (await yard.ok("POST", "/jobs/bulk", retry))["count"] == 0
    assert len(await server.drain()) == 2
    assert (await groups(yard, "exception", "count", "failed_jobs", "waiting_jobs"))[:2] == [
        ("KeyError", 4, 0, 1),
        ("OSError", 2, 1, 1),
    ]

    await yard.ok("PATCH", "/apps/mill/types/grind/settings", {"retention": "1ms"})
    await Retention(yard.api.service.database).delete_old_jobs()
    assert (await groups(yard, "count", "failed_jobs", "message", "last_job"))[1] == (2, 0, None, None)


async def test_a_tenants_token_learns_nothing_of_other_tenants_failures(yard):
    for version, tenant in (("1.0", "globex"), ("1.1", "acme"), ("1.2", "initech"), ("1.3", "globex")):
        grind, server = await release(yard, version)
        await grind.options(tenant=tenant).enqueue()
        await server.run("error", **failure("KeyError", "load", tenant))
    await grind.options(tenant="globex").enqueue()
    await server.run("error", **failure("OSError", "save", "globex"))
    token = {"name": "two", "role": "operator", "tenants": ["acme", "initech"]}
    token = (await yard.ok("POST", "/tokens", token))["token"]
    fields = ("count", "first_release", "last_release", "message", "tenant_count", "failed_jobs")
    assert await groups(yard, *fields, token=token) == [(2, "1.1", "1.2", "KeyError: initech", 2, 2)]
    assert await groups(yard, *fields, tenant="acme") == [(1, "1.1", "1.1", "KeyError: acme", 1, 1)]
    (shared, tenants), (theirs, _) = await groups(yard, "id", "tenants")
    assert tenants[0] == {"tenant": "globex", "failures": 2}
    assert "globex" not in str(await yard.get(f"/errors/{shared}", token=token))
    assert (await yard.call("GET", f"/errors/{theirs}", token=token))[0] == 404
    assert (await yard.call("GET", "/errors", token=token, tenant="globex"))[0] == 404
    retry = {"action": "retry", "filter": {"error_group": shared}}
    assert (await yard.ok("POST", "/jobs/bulk", retry, token=token))["count"] == 2
