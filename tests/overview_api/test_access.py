import re
from datetime import UTC, datetime, timedelta

from tests.support import shop
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN

ECHO = {"app": "shop", "type": "echo"}


async def make_token(yard, name, role, **limits):
    return (await yard.ok("POST", "/tokens", {"name": name, "role": role, **limits}))["token"]


async def test_every_route_needs_a_token_but_health_and_the_description(yard):
    document = await yard.get("/openapi.json", token=None)
    routes = [(method, path) for path, methods in document["paths"].items() for method in methods]
    assert len(routes) > 10
    for method, path in routes:
        for token in (None, "wrong"):
            plain = re.sub(r"\{\w+\}", "1", path.removeprefix("/api/v1"))
            assert (await yard.call(method, plain, token=token))[0] == 401, path
    for path in ("healthz", "readyz"):
        async with yard.http.get(f"http://127.0.0.1:{yard.port}/{path}") as response:
            assert response.status == 200


async def test_the_first_admin_token_is_revoked_by_unsetting_its_variable(yard):
    other = await make_token(yard, "other", "admin")
    await yard.settings.stop()
    await yard.start_settings(admin_token=None)

    async def is_refused():
        return (await yard.call("GET", "/tokens"))[0] == 401

    await until(is_refused)
    assert [token["name"] for token in (await yard.get("/tokens", token=other))["items"]] == ["other"]


async def test_a_token_is_stored_hashed_and_stops_working_when_revoked_or_expired(yard):
    later = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    expiring, revoked = (
        await make_token(yard, "a", "user", expires_at=later),
        await make_token(yard, "b/c", "user"),
    )
    assert (await yard.ok("POST", "/jobs", ECHO, token=revoked))["started_by"] == "b/c"
    assert (await yard.call("POST", "/tokens", {"name": "a", "role": "user"}))[0] == 409
    for name in (".", ".."):
        status, problem = await yard.call("POST", "/tokens", {"name": name, "role": "user"})
        assert (status, "could not be revoked" in problem["detail"]) == (422, True)
    kept = await yard.sql("SELECT string_agg(t::text, '') FROM jobyard.tokens t") + str(
        await yard.get("/tokens")
    )
    assert not any(secret in kept for secret in (expiring, revoked, ADMIN_TOKEN))
    await yard.get("/jobs", token=expiring)
    await yard.sql("UPDATE jobyard.tokens SET expires_at = expires_at - interval '1 h'")
    await yard.ok("DELETE", "/tokens/b%2Fc")

    async def both_are_refused():
        return {(await yard.call("GET", "/jobs", token=token))[0] for token in (expiring, revoked)} == {401}

    await until(both_are_refused)


async def test_a_role_allows_only_its_own_part(yard):
    job = await shop.echo.enqueue()
    # A user's token that is named like an app is still not that app.
    tokens = [
        await make_token(yard, name, role)
        for name, role in (("shop", "user"), ("v", "viewer"), ("o", "operator"))
    ]
    for method, path, body, statuses in [
        ("POST", "/jobs", ECHO, [201, 403, 201]),
        ("POST", "/jobs", ECHO | {"type": "vacuum"}, [422, 403, 422]),
        ("GET", f"/jobs/{job.id}", None, [404, 200, 200]),
        ("GET", "/overview", None, [403, 200, 200]),
        ("PATCH", f"/jobs/{job.id}", {"priority": 1}, [403, 403, 200]),
        ("POST", f"/jobs/{job.id}/cancel", None, [404, 403, 200]),
        ("GET", "/tokens", None, [403, 403, 403]),
        ("GET", "/audit", None, [403, 403, 403]),
        ("GET", "/apps/system/tasks", None, [404, 404, 404]),
        ("PATCH", "/apps/shop/settings", {}, [403, 403, 403]),
    ]:
        assert [(await yard.call(method, path, body, token=token))[0] for token in tokens] == statuses, path
    assert len((await yard.get("/jobs", token=tokens[0]))["items"]) == 1
    misspelt = {"action": "cancel", "filter": {"type": "vacum"}}
    for token, hears_of_system_types in ((tokens[2], False), (ADMIN_TOKEN, True)):
        _, problem = await yard.call("POST", "/jobs/bulk", misspelt, token=token)
        assert ("vacuum" in problem["detail"]) == hears_of_system_types


async def test_what_lies_outside_a_tokens_apps_and_tenants_shows_nowhere(yard):
    theirs = await shop.echo.options(tenant="other").enqueue()
    await theirs.cancel()
    for limits in ({"tenants": ["acme"]}, {"apps": ["billing"]}):
        token = await make_token(yard, str(limits), "admin", **limits)
        assert (await yard.call("GET", f"/jobs/{theirs.id}", token=token))[0] == 404
        assert (await yard.call("POST", "/jobs", ECHO | {"tenant": "other"}, token=token))[0] == 404
        assert (await yard.get("/jobs", token=token))["items"] == []
        assert (await yard.get("/overview", token=token))["last_24h"]["canceled"] == 0
        assert (await yard.call("POST", "/tokens", {"name": "wider", "role": "admin"}, token=token))[0] == 403
