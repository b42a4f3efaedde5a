"""Every route of the OpenAPI document, with every role and with tokens for others."""

import asyncio
import json
import re
import sys

import pytest
from openapi_spec_validator import validate

from jobyard import App
from jobyard.messages import subjects
from jobyard.messages.subscribers import Fetched
from tests.support import shop
from tests.support.yard import ADMIN_TOKEN

ROLES = ("user", "viewer", "operator", "admin")
SECRET = "confidential"
DEFINITIONS = r"/apps(/\{app\}(/(types|tasks|queues|limits)(/\{name\})?)?)?"

# The first pattern that matches a route gives the roles that may call it. A new route needs a decision here.
WHO_MAY = {
    r".* (/tokens.*|/subscribers.*|/audit|.*/settings|.*/overrides|/tenant)": {"admin"},
    r"GET .*/tenants?": {"viewer", "operator", "admin"},
    r"POST .*/(tenant/.*|end-back-off)": {"operator", "admin"},
    rf"GET (/jobs.*|/events|/tasks|/schedules/preview|{DEFINITIONS})": set(ROLES),
    r"GET (/totals|/figures.*|/errors.*)": {"viewer", "operator", "admin"},
    r"GET (/overview|/activity|.*/backlog.*|.*/lanes|.*/queues/\{name\}/jobs)": {
        "viewer",
        "operator",
        "admin",
    },
    r"PATCH /jobs/\{id\}|(POST|PATCH|DELETE) .*/(queues|types)\b.*": {"operator", "admin"},
    r"(POST|PATCH|DELETE) (/jobs.*|.*/tasks\b.*)": {"user", "operator", "admin"},
}
JOB = {"app": "vault", "type": "pay", "tenant": SECRET}
BODIES = {
    "POST /jobs": JOB,
    "POST /jobs/batch": {"jobs": [JOB]},
    "POST /jobs/bulk": {"action": "cancel", "filter": {"tenant": SECRET}},
    "PATCH /jobs/{id}": {"priority": 1},
    "POST /apps/{app}/tasks": {"name": "new", "type": "pay", "tenant": SECRET},
    "POST /apps/{app}/queues": {"name": "new"},
    "PATCH /apps/{app}/queues/{name}/lanes": {"rate_limit": 5},
    "POST /tokens": {"name": "new", "role": "viewer"},
}
QUERIES = {
    **{
        path: {"tenant": SECRET}
        for path in ("/tenant", "/apps/{app}/tenant", "/apps/{app}/tenant/pause", "/apps/{app}/tenant/resume")
    },
    "/schedules/preview": {"cron": "@daily"},
    "/apps/{app}/queues/{name}/jobs": {"key": SECRET},
    "/apps/{app}/queues/{name}/lanes": {"key": SECRET},
}
NAMES = {
    "types": "pay",
    "tasks": "nightly",
    "queues": "ledger",
    "limits": "bank",
    "tokens": "theirs",
    "subscribers": "billing",
    "signals": "approval",
}
STATE = """SELECT concat((SELECT count(*) FROM jobyard.audit), (SELECT count(*) FROM jobyard.tokens),
    (SELECT array_agg((id, state, priority, paused, stop) ORDER BY id) FROM jobyard.jobs))"""


@pytest.fixture
async def vault(yard):
    """An app whose jobs and task belong to one tenant. Returns a job's id."""
    app = App("vault")
    app.job(name="pay", queue=app.queue("ledger"), limit=app.limit("bank", rate="9/1s"))(shop.echo.handler)
    await yard.register(app)
    task = {"name": "nightly", "type": "pay", "tenant": SECRET, "title": SECRET, "cron": "0 0 1 1 *"}
    await yard.ok("POST", "/apps/vault/tasks", task)
    await yard.ok("POST", "/tokens", {"name": "theirs", "role": "viewer", "tenants": [SECRET]})
    jobs = [await yard.ok("POST", "/jobs", JOB | {"key": SECRET, "description": SECRET}) for _ in range(3)]
    await yard.bus.request(
        subjects.subscriber("billing", "vault"), b'{"reader": "a", "sequence": 1}', Fetched
    )
    server = await yard.puppet(app)
    await server.run("fail", error=SECRET)
    await server.take()
    await yard.count()
    return jobs[2]["id"]


async def all_routes(yard):
    """Those that delete come last, so that the others find what they name."""
    paths = (await yard.get("/openapi.json"))["paths"]
    routes = [f"{method.upper()} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path]]
    assert len(routes) > 50
    return sorted(
        routes,
        key=lambda route: (route == "DELETE /tenant", route.startswith("DELETE"), route.endswith("{name}")),
    )


async def call(yard, route, token, job_id, *, query=(), fields=None, headers=()):
    """The last three are added to what the route needs."""
    method, template = route.split()
    path = re.sub(r"(\w+)/\{name\}", lambda match: f"{match[1]}/{NAMES[match[1]]}", template)
    if path.startswith("/errors/"):
        job_id = await yard.sql("SELECT id FROM jobyard.error_groups")
    url = f"http://127.0.0.1:{yard.port}/api/v1{path.format(app='vault', id=job_id)}"
    async with yard.http.request(
        method,
        url,
        headers=[("Authorization", f"Bearer {token}"), *headers],
        params=[*QUERIES.get(template, {}).items(), *query],
        json=fields if method == "GET" else BODIES.get(route, {}) | (fields or {}),
    ) as answer:
        return answer.status, "" if answer.content_type == "text/event-stream" else await answer.text()


async def make_token(yard, role, **limits):
    return (await yard.ok("POST", "/tokens", {"name": f"{role} {limits}", "role": role, **limits}))["token"]


async def test_each_route_is_open_to_just_its_roles(yard, vault):
    tokens = {role: await make_token(yard, role) for role in ROLES}
    for route in await all_routes(yard):
        may = next(roles for pattern, roles in WHO_MAY.items() if re.fullmatch(pattern, route))
        statuses = {role: (await call(yard, route, token, vault))[0] for role, token in tokens.items()}
        assert {role for role, status in statuses.items() if status != 403} == may, (route, statuses)
        # The admin comes last, and may find that another has done it already.
        assert min(statuses.values()) < 300 or 409 in statuses.values(), (route, statuses)
        assert set(statuses.values()) <= {200, 201, 204, 403, 404, 409}, (route, statuses)
        assert (await call(yard, route, "wrong", vault))[0] == 401, route


async def test_no_route_shows_or_changes_what_belongs_to_another_tenant_app_or_user(yard, vault):
    outsiders = {
        "app": await make_token(yard, "admin", apps=["shop"]),
        "tenant": await make_token(yard, "admin", tenants=["acme"]),
        "user": await make_token(yard, "user", tenants=["acme"]),
    }
    before, shows_it = await yard.sql(STATE), set()
    for route in await all_routes(yard):
        for outside, token in outsiders.items():
            status, text = await call(yard, route, token, vault)
            assert SECRET not in text, (route, outside, text)
            names_it = "{id}" in route or "/tasks/{name}" in route or (outside == "app" and "{app}" in route)
            if names_it and outside != "user":
                assert status == 404, (route, outside, text)
            elif route == "DELETE /tenant" and status == 200:
                assert [name for name, value in json.loads(text).items() if value] == ["done"]
            elif not route.startswith("GET"):
                assert status in (403, 404) or json.loads(text) == {"count": 0}, (route, outside, text)
        if route.startswith("GET") and SECRET in (await call(yard, route, ADMIN_TOKEN, vault))[1]:
            shows_it.add(route)
    assert len(shows_it) >= 12
    assert await yard.sql(STATE) == before
    for token in (outsiders["app"], outsiders["tenant"]):
        overview = await yard.get("/overview", token=token)
        assert {*overview["counts"].values(), *overview["last_24h"].values()} == {0}
        assert not any(each["failed"] for each in (await yard.get("/activity", token=token))["periods"])
    assert (await yard.get("/apps/vault/backlog", token=outsiders["tenant"]))["running_slots"] == 0


async def test_no_route_ignores_a_parameter_a_field_or_a_header(yard, vault):
    await yard.with_task()
    paths, before = (await yard.get("/openapi.json"))["paths"], await yard.sql(STATE)

    async def refused(route, cause, status=400, **extra):
        answer = await call(yard, route, ADMIN_TOKEN, vault, **extra)
        assert answer[0] == status and cause in answer[1], (route, extra, answer)

    for route in await all_routes(yard):
        method, path = route.split()
        described = paths[f"/api/v1{path}"][method.lower()]
        takes = {each["name"]: each["in"] for each in described["parameters"]}
        for name in {"dry_run", "tenant"} - takes.keys():
            await refused(route, name, query=[(name, "true")])
        for name in [name for name, place in takes.items() if place == "query"]:
            if name not in ("state", "label"):
                await refused(route, "twice", query=[(name, "1"), (name, "1")])
            if name not in ("key", "cursor"):
                await refused(route, "empty", query=[(name, "")])
        if "requestBody" in described:
            await refused(route, "surprise", 422, fields={"surprise": 1})
        else:
            await refused(route, "no body", fields={"dry_run": True})
        for name in ("If-Match", "If-Unmodified-Since", "Request-Key", "Idempotency-Key", "If-None-Match"):
            if name in takes:
                await refused(route, "twice", headers=[(name, "1"), (name, "2")])
                await refused(route, "empty", headers=[(name, "")])
            elif method != "GET" or name not in ("Idempotency-Key", "If-None-Match"):
                await refused(route, name, headers=[(name, "1")])

    await refused("POST /jobs/bulk", "note", fields={"action": "retry", "note": "once more"})
    await refused("POST /jobs/bulk", "tennant", 422, fields={"filter": {"tennant": "acme"}})
    await refused("POST /jobs", "tenant", fields={"app": "office", "type": "sync"})
    await refused("POST /jobs", "titel", 422, fields={"content": {"titel": "May"}})
    await refused("PUT /apps/{app}/overrides", "tenant", 422, fields={"limits": {"bank": {"tenant": "acme"}}})
    await refused("PATCH /apps/{app}/settings", "audit_retention", 422, fields={"audit_retention": "1h"})
    twice = b'{"action": "cancel", "dry_run": true, "filter": {}, "dry_run": false}'
    assert (await yard.call("POST", "/jobs/bulk", twice))[0] == 400
    assert await yard.sql(STATE) == before

    # A job that blocks its lane has no place for the note of a skip.
    server = await yard.puppet()
    await yard.ok("POST", "/apps/shop/queues", {"name": "strict", "block_on_failure": True})
    job = await shop.echo.options(queue="strict").enqueue()
    await server.run("fail")
    await yard.ok("POST", f"/jobs/{job.id}/skip", {"note": "paid by hand"})
    assert (await yard.get("/audit", name=job.id))["items"][0]["after"]["note"] == "paid by hand"


@pytest.mark.long
async def test_generated_requests_find_no_fault_and_no_answer_that_the_document_rules_out(yard, vault):
    # aiohttp logs an error for the NUL in a header with which schemathesis begins.
    yard.expects_faults = True
    validate(await yard.get("/openapi.json"))
    names = "".join(
        f'[[operations]]\ninclude-path-regex = "/{kind}/[{{]name"\n'
        f'parameters = {{ "path.name" = "{name}" }}\n'
        for kind, name in NAMES.items()
    )
    config = f'[parameters]\n"path.app" = "vault"\n"path.id" = "{vault}"\n{names}'
    (yard.folder / "schemathesis.toml").write_text(config)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    run = await asyncio.create_subprocess_exec(
        *(
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"http://127.0.0.1:{yard.port}/api/v1/openapi.json",
        ),
        *("--header", f"Authorization: Bearer {ADMIN_TOKEN}", "--checks", checks, "--mode", "all"),
        *("--phases", "fuzzing", "--max-examples", "8", "--seed", "1", "--generation-database", "none"),
        # The stream never ends.
        *("--exclude-path", "/api/v1/events", "--suppress-health-check", "all", "--no-color"),
        cwd=yard.folder,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output = (await run.communicate())[0].decode()
    assert run.returncode == 0, output[-6000:]
    assert int(re.search(r"(\d+) generated", output)[1]) > 300
