"""Expected starts and counts, against what the scheduler then does. Every job takes an hour."""

import random
import sys
from datetime import datetime, timedelta

import pytest

from jobyard import App
from jobyard.durations import Duration
from jobyard.messages.leases import Report
from jobyard_scheduler.maintenance import housekeeping
from tests.support import shop

HOUR = timedelta(hours=1)
BACKLOG = "/apps/mill/backlog"
SMALL_BOUNDS = {"MOST_COUNTED": 20, "MOST_STARTS": 10, "MOST_BUCKETS": 4, "_MOST_APART": 8, "_AT_AN_END": 3}


@pytest.fixture
def small_bounds(monkeypatch):
    for name, module in list(sys.modules.items()):
        for bound in (
            SMALL_BOUNDS.keys() & vars(module) if name.startswith("jobyard_overview.waiting") else ()
        ):
            monkeypatch.setattr(module, bound, SMALL_BOUNDS[bound])


async def mill(world, slots):
    """An app whose types have each run one job, and a server that is idle."""
    app = App("mill")
    settings = {
        "plain": {},
        "two_at_once": {"concurrency": 2},
        "one_a_tenant": {"tenant_concurrency": 1},
        "metered": {"limit": app.limit("crm", rate="1/90m", per_tenant=True)},
        "in_lane": {"queue": app.queue("lanes")},
    }
    types = {name: app.job(name=name, **given)(shop.echo.handler) for name, given in settings.items()}
    await world.register(app)
    server = await world.puppet(app, slots=slots)
    for each in types.values():
        await each.enqueue()
        lease = await server.take()
        await world.pass_time(HOUR)
        await server.finish(lease)
    await world.pass_time(HOUR)
    return app, types, server


def hours(world, time):
    return time and round((datetime.fromisoformat(time) - world.now) / HOUR, 1)


async def explain(world, job):
    answer = await world.get(f"/jobs/{job.id}/explain")
    return hours(world, answer["expected_start"]), answer["ahead"], answer["ahead_is_lower_bound"]


async def token_of(world, tenant):
    return (await world.ok("POST", "/tokens", {"name": tenant, "role": "viewer", "tenants": [tenant]}))[
        "token"
    ]


@pytest.mark.parametrize("seed", range(3))
async def test_mixed_jobs_start_when_the_overview_and_their_explanations_say(world, seed):
    (_, types, server), dice = await mill(world, slots=3), random.Random(seed)
    del types["metered"]

    def any_job():
        options = {"tenant": dice.choice("aaabc"), "priority": dice.choice(["high", "medium"])}
        job_type = dice.choice(list(types.values()))
        return job_type.options(**options, key=dice.choice("xy") if job_type.name == "in_lane" else None)

    jobs = [await any_job().enqueue() for _ in range(24)]
    expected = {
        job["id"]: hours(world, job["expected_start"]) for job in (await world.get("/overview"))["waiting"]
    }
    for job in jobs[::5]:
        assert (await explain(world, job))[0] == expected[job.id]
    started = {}
    for hour in range(24):
        if leases := await server.claim(3):
            started |= {lease.job_id: hour for lease in leases}
            await world.pass_time(HOUR)
            await server.finish(*leases)
    assert started == expected


async def test_a_rate_limit_for_each_tenant_counts_that_tenants_starts(world):
    _, types, server = await mill(world, slots=3)
    jobs = [await types["metered"].options(tenant=each).enqueue() for each in "aaa"]
    assert len(await server.claim(3)) == 1
    await server.offer(0)
    other = await types["metered"].options(tenant="b").enqueue()
    assert [(await explain(world, job))[:2] for job in (*jobs[1:], other)] == [(1.5, 0), (3, 1), (0, 0)]
    assert (await world.get(BACKLOG))["ready_jobs"] == 1
    assert [job["id"] for job in (await world.get("/jobs?reason=rate_limit"))["items"]] == [
        jobs[2].id,
        jobs[1].id,
    ]


async def test_counts_are_exact_past_what_is_read_and_bounds_are_marked(world, small_bounds):
    app, types, _ = await mill(world, slots=2)
    plain = types["plain"]
    jobs = [await plain.options(tenant="large").enqueue() for _ in range(100)]
    await app.enqueue_many(plain.options(tenant="small", delay="1h").prepare() for _ in range(3))
    in_lane = [await types["in_lane"].options(tenant="large").enqueue() for _ in range(50)]

    async def counts(**token):
        found, backlog = (await world.get("/overview", **token))["counts"], await world.get(BACKLOG, **token)
        return (
            found["waiting"],
            "waiting_is_lower_bound" in found,
            backlog["ready_jobs"],
            backlog["is_lower_bound"],
        )

    assert await counts() == (153, False, 101, False)
    assert await counts(token=await token_of(world, "small")) == (3, False, 0, False)
    waiting, has_more, ready, has_more_ready = await counts(token=await token_of(world, "large"))
    assert (20 <= waiting < 150, has_more, 10 < ready < 101, has_more_ready) == (True,) * 4
    await world.pass_time(HOUR)
    await world.ok("POST", "/apps/mill/tenant/pause?tenant=small")
    assert await counts() == (153, False, 101, False)

    assert await explain(world, jobs[4]) == (2, 4, False)
    assert await explain(world, jobs[80]) == (pytest.approx(41, abs=2), 11, True)
    assert "At least 11 jobs are ahead of it" in (await world.get(f"/jobs/{jobs[80].id}/explain"))["message"]
    assert await explain(world, in_lane[40]) == (pytest.approx(50 + 40, abs=4), 20, True)


async def test_among_more_tenants_than_are_read_a_job_waits_for_their_turns(world, small_bounds):
    app, types, _ = await mill(world, slots=2)
    plain = types["plain"]
    await app.enqueue_many(plain.options(tenant=f"t{each % 30}").prepare() for each in range(60))
    last = await plain.options(tenant="t7").enqueue()
    hours, _, is_bound = await explain(world, last)
    assert (hours, is_bound) == (pytest.approx(30, rel=0.2), True)
    listed = (await world.get("/overview", token=await token_of(world, "t7")))["waiting"]
    assert (len(listed), listed[-1]["id"]) == (3, last.id)
    assert datetime.fromisoformat(listed[-1]["expected_start"]) > world.now + 24 * HOUR


async def test_many_tenants_that_each_wait_at_a_limit_are_all_foreseen(world):
    app, types, server = await mill(world, slots=100)
    limited = types["one_a_tenant"]
    await app.enqueue_many(limited.options(tenant=f"t{each % 40}").prepare() for each in range(120))
    await server.claim(100)
    assert await explain(world, await limited.options(tenant="t39").enqueue()) == (3, 2, False)


async def test_jobs_whose_time_has_come_are_counted_from_the_shorter_side(world, small_bounds):
    app, types, _ = await mill(world, slots=1)
    await app.enqueue_many(types["plain"].options(delay=f"{30 + each}m").prepare() for each in range(60))
    seen = []
    for minutes in (39.5, 20, 20, 20):
        await world.pass_time(timedelta(minutes=minutes))
        backlog = await world.get(BACKLOG)
        seen.append((backlog["ready_jobs"], backlog["is_lower_bound"]))
    assert seen == [(10, False), (20, True), (50, False), (60, False)]


async def test_the_backlog_of_more_tenants_than_are_read_is_a_bound_only_under_limits_of_their_own(
    world, small_bounds
):
    app, types, _ = await mill(world, slots=1)
    for name in ("two_at_once", "one_a_tenant"):
        await app.enqueue_many(types[name].options(tenant=f"t{each // 2}").prepare() for each in range(800))
    shared, own = [await world.get(f"{BACKLOG}?type={name}") for name in ("two_at_once", "one_a_tenant")]
    assert (shared["ready_jobs"], shared["is_lower_bound"]) == (2, False)
    assert (8 <= own["ready_jobs"] < 400, own["is_lower_bound"]) == (True, True)


async def ready(world, type, **token):
    backlog = await world.get(f"{BACKLOG}?type={type}", **token)
    return backlog["ready_jobs"], backlog["ready_slots"], backlog["is_lower_bound"]


async def test_a_paused_types_many_scheduled_jobs_hide_no_due_job_of_another(world, small_bounds):
    app, types, _ = await mill(world, slots=1)
    await world.ok("POST", "/apps/mill/types/two_at_once/pause")
    await app.enqueue_many(types["two_at_once"].options(delay=each).prepare() for each in ["1m", "2h"] * 25)
    await app.enqueue_many(
        types["plain"].options(delay=each, tenant="a").prepare() for each in ["5m", "3h"] * 2
    )
    await world.pass_time(HOUR)
    assert await ready(world, "plain") == (2, 2, True)
    assert await ready(world, "plain", token=await token_of(world, "a")) == (2, 2, False)
    assert [await ready(world, each) for each in ("two_at_once", "in_lane")] == [(0, 0, False)] * 2


async def test_the_backlog_is_not_zero_while_a_tenant_that_was_not_read_may_have_room(world, small_bounds):
    app, types, server = await mill(world, slots=40)
    metered = types["metered"]
    await app.enqueue_many(metered.options(tenant=f"t{each % 40}").prepare() for each in range(80))
    await server.finish(*await server.claim(40))
    await metered.options(tenant="u").enqueue()
    assert await ready(world, "metered") == (1, 1, True)
    await world.ok("POST", "/apps/mill/types/metered/pause")
    assert await ready(world, "metered") == (0, 0, False)


async def test_every_types_backlog_is_a_bound_while_more_jobs_wait_for_admission_than_are_read(
    world, small_bounds
):
    await mill(world, slots=1)
    for type in ["plain"] * 10 + ["in_lane"]:
        await world.connection.execute("SELECT jobyard.enqueue('mill', $1)", type)
    assert await ready(world, "in_lane") == (0, 0, True)


async def test_a_paused_tenants_many_scheduled_jobs_hide_no_due_job_of_another(world, small_bounds):
    app, types, _ = await mill(world, slots=1)
    await world.ok("POST", "/apps/mill/tenant/pause?tenant=a")
    for priority, delay, jobs in (
        ("high", "1m", 10),
        ("low", "1m", 10),
        ("high", "2m", 2),
        ("high", "2h", 25),
    ):
        plain = types["plain"].options(tenant="a", priority=priority, delay=delay)
        await app.enqueue_many(plain.prepare() for _ in range(jobs))
    await types["plain"].options(tenant="b", priority="high", delay="5m").enqueue()
    await world.pass_time(HOUR)
    assert await ready(world, "plain") == (1, 1, True)


async def test_a_job_that_has_made_hardly_any_progress_is_given_a_year(world):
    _, types, server = await mill(world, slots=1)
    await types["plain"].enqueue()
    lease = await server.take()
    await world.pass_time(2 * HOUR)
    await server.offer(reports=[Report(lease.job_id, lease.token, 1e-12)])
    job = await types["plain"].enqueue()
    assert (await explain(world, job))[0] == 365 * 24
    assert (await world.get("/overview"))["counts"]["waiting"] == 1


async def test_a_backlog_is_not_gone_before_its_back_off_ends(world):
    app, types, server = await mill(world, slots=4)
    await app.enqueue_many(types["plain"].prepare() for _ in range(3))
    await server.finish(await server.take(), kind="snooze", delay=Duration(hours=5), hold_limit=True)
    assert (await world.get(f"{BACKLOG}/forecast"))["seconds"] == pytest.approx(6 * 3600, abs=60)


async def test_a_back_off_delays_the_expected_start_in_an_app_that_has_no_limits(world):
    app = App("mill")
    plain = app.job(name="plain")(shop.echo.handler)
    await world.register(app)
    server = await world.puppet(app, slots=4)
    await plain.enqueue()
    await server.finish(await server.take(), kind="snooze", delay=Duration(hours=5), hold_limit=True)
    assert (await explain(world, await plain.enqueue()))[0] == 5


async def test_a_waiting_job_can_be_read_after_the_clock_has_been_set_back(world):
    _, types, _ = await mill(world, slots=1)
    job = await types["plain"].enqueue()
    await world.pass_time(-timedelta(minutes=1))
    assert (await world.job(job))["detail"] == "Waiting for a free slot"
    await world.get(f"/jobs/{job.id}/explain")


async def test_only_an_admins_forecast_counts_system_jobs(world):
    app = App("mill")
    tidy = app.job(name="tidy", system=True)(shop.echo.handler)
    await world.register(app)
    await tidy.enqueue()
    viewer = (await world.ok("POST", "/tokens", {"name": "viewer", "role": "viewer"}))["token"]
    found = [await world.get(f"{BACKLOG}/forecast?more_slots=1", **each) for each in ({}, {"token": viewer})]
    assert [each["jobs"] for each in found] == [1, 0]


async def test_more_slots_end_a_backlog_sooner_until_a_limit_sets_the_pace(world):
    app, types, _ = await mill(world, slots=4)

    async def forecast(more):
        found = await world.get(f"{BACKLOG}/forecast?more_slots={more}")
        return found["jobs"], found["stuck_jobs"], round(found["seconds"] / 3600, 1), found["limit"]

    assert await forecast(0) == (0, 0, 0, None)
    await app.enqueue_many(each.prepare() for each in [types["plain"]] * 32 + [types["two_at_once"]] * 8)
    await types["plain"].options(delay="1h").enqueue()
    limit = "the type two_at_once allows 2 jobs at once for all tenants"
    assert [await forecast(more) for more in (0, 4, 100)] == [
        (40, 0, 10, None),
        (40, 0, 5, None),
        (40, 0, 4, limit),
    ]
    await world.ok("POST", "/apps/mill/types/two_at_once/pause")
    assert [await forecast(more) for more in (0, 100)] == [(32, 8, 8, None), (32, 8, 1, None)]
    assert (await world.call("GET", f"{BACKLOG}/forecast?more_slots=-1"))[0] == 400
    assert (await world.call("GET", f"{BACKLOG}/forecast", token=await token_of(world, "a")))[0] == 403


@pytest.mark.parametrize(("every", "is_ever_gone"), [(2, True), (0.5, False)])
async def test_a_steady_stream_of_urgent_jobs_delays_the_others_or_leaves_them_no_slot(
    world, every, is_ever_gone
):
    _, types, _ = await mill(world, slots=1)
    await world.sql("UPDATE jobyard.finished_jobs SET started_at = finished_at - interval '1 second'")
    for _ in range(18):
        await types["plain"].options(priority="high").enqueue()
        await world.pass_time(timedelta(seconds=every))
    job = await types["plain"].enqueue()
    start = (await world.get(f"/jobs/{job.id}/explain"))["expected_start"]
    with_arrivals = (await world.get(f"{BACKLOG}/forecast"))["seconds_with_arrivals"]
    if is_ever_gone:
        assert (datetime.fromisoformat(start) - world.now).total_seconds() == pytest.approx(36, abs=4)
        assert with_arrivals == pytest.approx(38, abs=4)
    else:
        assert (start, with_arrivals) == (None, None)


async def test_nobody_knows_when_a_flow_that_usually_waits_will_free_its_dependents(world):
    _, types, server = await mill(world, slots=2)
    first = await types["plain"].enqueue()
    await server.take()
    second = await types["two_at_once"].options(depends_on=[first]).enqueue()
    assert (await explain(world, second))[0] == 1
    await world.sql("""UPDATE jobyard.finished_jobs SET flow = '{"ran_seconds": 1}' WHERE type = 'plain'""")
    assert (await explain(world, second))[0] is None


async def test_jobs_from_before_the_counts_are_counted_while_turns_go_on(world):
    app, types, server = await mill(world, slots=2)
    await app.enqueue_many(types["plain"].prepare() for _ in range(5))
    await world.connection.execute(
        "DELETE FROM jobyard.job_count_parts; INSERT INTO jobyard.recount DEFAULT VALUES"
    )
    await server.claim(2)
    for _ in range(3):
        assert (await world.get("/overview"))["counts"]["waiting"] == 3
        await housekeeping.sql.recount.rows(world.connection)
    assert await world.sql("SELECT sum(jobs) FROM jobyard.job_counts") == 3


async def test_the_counts_of_past_periods_become_one_row(world):
    app, types, server = await mill(world, slots=2)
    for _ in range(3):
        await app.enqueue_many(types["plain"].prepare() for _ in range(5))
        await world.pass_time("1m")
    await server.claim(2)
    while await housekeeping.sql.past_job_counts.rows(world.connection, most=2):
        assert (await world.get("/overview"))["counts"]["waiting"] == 13
    parts = "SELECT array_agg(jobs ORDER BY period) FROM jobyard.job_count_parts WHERE type = 'plain'"
    assert await world.sql(parts) == [15, -2]
