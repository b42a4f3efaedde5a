import asyncio
import random
from datetime import timedelta

import pytest

from jobyard import App
from jobyard_overview.figures.upkeep import forget_old
from jobyard_server.figures.counting import count_all
from tests.support import shop
from tests.support.waiting import until

ADD_JOBS = """
    WITH added AS (
        INSERT INTO jobyard.jobs (
            id, uuid, created_at, due_at, started_at, finished_at, app, type, tenant, system, started_by,
            args, args_bytes, slots, attempts, backoff_seconds, max_backoff_seconds, on_lost, state, priority,
            sequence, unmet, broken, awaited
        )
        SELECT nextval('jobyard.job_ids'), gen_random_uuid(), now() - interval '40 days',
            now() - age - run - wait, now() - age - run, now() - age, 'shop', 'echo', tenant, false,
            'nats:shop', '{}', 2, 1, 1, 5, 5, 'retry', 'completed', 50, 3, 0, 0, false
        FROM unnest($1::interval[], $2::interval[], $3::interval[], $4::text[]) given (age, wait, run, tenant)
        RETURNING id
    )
    UPDATE jobyard.uncounted_past SET until = now(), below_id = (SELECT max(id) + 1 FROM added)
"""


async def test_percentiles_are_within_five_percent_over_any_span_and_outlast_jobs_and_merging(yard):
    dice = random.Random(7)
    jobs = [
        (
            timedelta(hours=dice.choice((0.2, 3, 20, 100, 700, 740)) + dice.random() / 2),
            timedelta(seconds=dice.lognormvariate(0, 2) + 0.001),
            timedelta(seconds=dice.lognormvariate(3, 1)),
            dice.choice(("acme", "globex", None)),
        )
        for _ in range(3_000)
    ]
    await yard.sql(ADD_JOBS, *zip(*jobs, strict=True))
    await asyncio.gather(*(count_all(yard.api.service.database) for _ in range(3)))
    await yard.sql("DELETE FROM jobyard.jobs")

    async def check(hours, tenant=None, older_by=timedelta()):
        found = await yard.get("/figures", hours=hours, type="echo", **{"tenant": tenant} if tenant else {})
        own = [job for job in jobs if job[0] + older_by < timedelta(hours=hours) and tenant in (None, job[3])]
        assert found["completed"] == sum(each["completed"] for each in found["periods"]) == len(own)
        for name, column in (("wait", 1), ("run", 2)):
            times = sorted(job[column].total_seconds() for job in own)
            exact = {f"p{rank}": times[-(-len(times) * rank // 100) - 1] for rank in (50, 95)}
            assert found[name] == pytest.approx(exact, rel=0.053)

    for hours, tenant in ((1, None), (4, "acme"), (24, None), (168, "globex"), (720, None)):
        await check(hours, tenant)
    rows = await yard.sql("SELECT count(*) FROM jobyard.figures")
    await yard.sql(
        "UPDATE jobyard.figures SET start = start - $1::interval, merge_at = now()", timedelta(days=2)
    )
    await yard.count()
    await check(168, "acme", older_by=timedelta(days=2))
    assert await yard.sql("SELECT count(*) FROM jobyard.figures") < rows / 2
    assert await yard.sql("SELECT min(start) > now() - interval '31 days' FROM jobyard.figures")
    await yard.sql(
        "UPDATE jobyard.tenants_seen SET seen_at = seen_at - interval '33 days' WHERE tenant = 'acme'"
    )
    await forget_old(yard.api.service.database)
    assert [each["tenant"] for each in (await yard.get("/figures/tenants"))["items"]] == ["globex"]


async def test_types_and_tenants_show_what_waits_runs_and_has_ended_to_those_who_may_see_it(yard):
    await yard.override("types/echo", backoff="1h")
    server = await yard.puppet(slots=10)
    for tenant, outcome in (
        *[("acme", "completed")] * 3,
        *(("acme", "fail"), ("acme", "error"), ("a/b", "completed"), (None, "completed"), ("idle", "fail")),
    ):
        await shop.echo.options(tenant=tenant).enqueue()
        await server.run(outcome)
    for _ in range(3):
        await shop.add.options(tenant="globex").enqueue(1)
    await server.claim(2)
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers WHERE app = 'shop'"))
    await yard.count()
    fields = ("waiting", "running", "slot_share", "completed", "failed", "retries", "failure_rate")

    async def listed(kind, **query):
        found, cursor = {}, ""
        while cursor is not None:
            page = await yard.get(
                f"/figures/{kind}s", cursor=cursor, limit=1 if kind == "tenant" else 9, **query
            )
            found |= {each[kind]: tuple(each[name] for name in fields) for each in page["items"]}
            cursor = page["next"]
        return found

    acme = (1, 0, 0, 3, 1, 1, 0.25)
    assert list((await listed("tenant")).items()) == [
        ("globex", (1, 2, 0.2, 0, 0, 0, None)),
        ("acme", acme),
        ("a/b", (0, 0, 0, 1, 0, 0, 0)),
        ("idle", (0, 0, 0, 0, 1, 0, 1)),
    ]
    types = await listed("type")
    assert (list(types), types["echo"]) == (
        sorted(shop.app.types.keys() - {"vacuum"}),
        (1, 0, 0, 5, 2, 1, 2 / 7),
    )
    assert list(await listed("tenant", q="E")) == ["globex", "acme", "idle"]

    token = (await yard.ok("POST", "/tokens", {"name": "a", "role": "viewer", "tenants": ["acme"]}))["token"]
    assert await listed("tenant", token=token) == {"acme": acme}
    types = await listed("type", token=token)
    assert (types["echo"], types["add"]) == (acme, (0, 0, 0, 0, 0, 0, None))
    assert (await yard.get("/figures", token=token))["completed"] == 3
    for query in ({"tenant": "globex"}, {"type": "ecko"}, {"app": "system"}):
        assert (await yard.call("GET", "/figures", token=token, **query))[0] == 404


async def test_a_tenants_figures_name_the_limits_that_hold_its_jobs(yard):
    app = App("mill")
    types = [
        app.job(name=name, **settings)(shop.echo.handler)
        for name, settings in {
            "own": {"tenant_concurrency": 1, "concurrency": 9},
            "shared": {"concurrency": 2},
            "rated": {"limit": app.limit("bank", rate="3/1h", per_tenant=True)},
            "paced": {"queue": app.queue("slow", rate_limit=1)},
            "free": {},
        }.items()
    ]
    await yard.register(app)
    await app.enqueue_many(each.options(tenant="acme").prepare() for each in types for _ in range(4))
    server = await yard.puppet(app)
    await server.finish(*[lease for lease in await server.claim() if lease.type == "paced"])
    await yard.ok("POST", "/apps/mill/types/free/pause")
    await types[-1].options(tenant="acme").enqueue()
    limits = (await yard.get("/figures", tenant="acme"))["limits"]
    assert {(each["type"], each["kind"]): each["holds"] for each in limits} == {
        ("own", "tenant_concurrency"): 3,
        ("own", "concurrency"): 0,
        ("shared", "concurrency"): 2,
        ("rated", "tenant_rate"): 1,
        ("paced", "lane_rate"): 1,
        ("free", "paused"): 1,
    }


async def test_a_release_is_marked_when_it_begins_to_run_and_again_after_a_rollback(yard):
    async def deploy(version, old=None):
        app = App("mill", version=version)
        app.job(name="grind")(shop.echo.handler)
        await yard.register(app)
        server = await yard.puppet(app)
        await server.beat()
        if old:
            await old.crash()
        active = (
            "SELECT array_agg(id) = ARRAY[$1] FROM jobyard.servers WHERE app = 'mill' AND state = 'active'"
        )
        await until(lambda: yard.sql(active, server.server.id))
        await yard.count()
        return server

    server = None
    for version in ("1.0", "1.0", "1.1", "1.0"):
        server = await deploy(version, server)
    assert [each["version"] for each in (await yard.get("/figures", type="grind"))["releases"]] == [
        "1.0",
        "1.1",
        "1.0",
    ]
    assert (await yard.get("/figures", type="echo"))["releases"] == []


async def test_a_renamed_type_keeps_the_figures_of_its_old_name(yard):
    old, new = App("mill", version="1"), App("mill", version="2")
    grind = old.job(name="grind")(shop.echo.handler)
    new.job(name="crush", aliases=["grind"])(shop.echo.handler)
    await yard.register(old)
    await old.enqueue_many(grind.prepare() for _ in range(3))
    await (await yard.puppet(old)).run()
    await yard.register(new)
    await yard.count()
    [row] = (await yard.get("/figures/types", app="mill"))["items"]
    whole = await yard.get("/figures", type="crush")
    assert (row["type"], row["completed"], row["waiting"]) == ("crush", 1, 2)
    assert (whole["completed"], whole["waiting"]) == (1, 2)
