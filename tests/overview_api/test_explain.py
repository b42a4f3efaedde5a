import random
import re
from datetime import UTC, datetime

import pytest

from jobyard import App
from jobyard_overview.waiting.workload import RunTimes, steady_rates
from jobyard_server.ordering.rotation import BucketKey
from tests.support import shop
from tests.support.waiting import until

HOUR = 3600


def without_wait(text):
    return re.sub(r"\. Has waited [0-9.]+ m?s", "", text)


async def explain(yard, job, **options):
    """With the expected start in hours from now, to the nearest tenth."""
    answer = await yard.get(f"/jobs/{job.id}/explain", **options)
    return answer | {"hours": hours_until(answer["expected_start"])}


def hours_until(time):
    return time and round((datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds() / HOUR, 1)


async def server_with_history(yard, *types, app=shop.app, **server):
    """Each type has run one job, which took an hour."""
    await yard.shorten_lease(600)
    puppet = await yard.puppet(app, **server)
    for job_type, arguments in types:
        await job_type.enqueue(*arguments)
        await puppet.run()
    await puppet.beat()
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers WHERE id = $1", puppet.server.id))
    await yard.sql("UPDATE jobyard.finished_jobs SET started_at = finished_at - interval '1 hour'")
    return puppet


async def test_a_job_that_waits_for_a_slot_says_how_many_are_ahead_and_when_it_will_start(yard):
    server = await server_with_history(yard, (shop.echo, ()), slots=2)
    jobs = [await shop.echo.enqueue() for _ in range(7)]
    await server.claim(2)
    await yard.sql(
        "UPDATE jobyard.jobs SET started_at = now() - interval '30 minutes' WHERE id = $1", jobs[0].id
    )
    answers = [await explain(yard, job) for job in jobs[2:]]
    assert [(each["reason"], each["ahead"], each["hours"]) for each in answers] == [
        ("no_slot", ahead, hours) for ahead, hours in enumerate([0.5, 1, 1.5, 2, 2.5])
    ]
    assert "4 jobs are ahead of it. Its type has 2 slots on 1 server" in answers[4]["message"]
    waiting = (await yard.get("/overview"))["waiting"]
    assert [hours_until(job["expected_start"]) for job in waiting] == [0.5, 1, 1.5, 2, 2.5]

    await yard.ok("PATCH", f"/jobs/{jobs[6].id}", {"priority": "high"})
    assert [(await explain(yard, job))["ahead"] for job in (jobs[6], jobs[2])] == [0, 1]
    running = await explain(yard, jobs[0])
    assert (running["reason"], running["expected_start"]) == (None, None)
    assert running["message"].startswith("Running for")


async def test_an_urgent_job_is_not_expected_to_overtake_jobs_that_a_server_has_prefetched(yard):
    server = await server_with_history(yard, (shop.echo, ()), slots=1)
    jobs = [await shop.echo.options(tenant=tenant).enqueue() for tenant in "aabc"]
    await server.send(free=1, ahead=2)
    assert [lease.job_id for lease in await server.served()] == [jobs[0].id]
    urgent = await shop.echo.options(priority="high").enqueue()
    answers = [await explain(yard, job) for job in (jobs[2], jobs[3], urgent, jobs[1])]
    assert [(each["ahead"], each["hours"]) for each in answers] == [(0, 1), (1, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize("fair", [True, False])
async def test_the_overview_and_the_explanations_give_the_order_in_which_jobs_then_start(yard, fair):
    await yard.ok("PATCH", "/apps/shop/settings", {"fair": fair})
    server, dice = await server_with_history(yard, slots=1), random.Random(7)
    await shop.echo.options(tenant="a").enqueue()
    lease = await server.take()
    jobs = {}
    for _ in range(25):
        job_type, arguments = dice.choice([(shop.echo, ()), (shop.add, (1,))])
        job = await job_type.options(tenant=dice.choice("aaabc")).enqueue(*arguments)
        jobs[job.id] = job
    listed = [job["id"] for job in (await yard.get("/overview"))["waiting"]]
    assert [(await explain(yard, jobs[job_id]))["ahead"] for job_id in listed] == list(range(25))
    await server.finish(lease)
    assert [(await server.run()).job_id for _ in jobs] == listed


async def test_a_job_in_a_lane_names_the_first_and_has_no_expected_start_while_a_person_is_needed(yard):
    server = await server_with_history(yard, (shop.post, ("x",)))
    first, second, third = [await shop.post.enqueue("a") for _ in range(3)]
    lease = await server.take()
    answer = await explain(yard, third)
    assert (answer["reason"], answer["ahead"], answer["blocked_by"], answer["hours"]) == (
        "queue", 2, [first.id], 2,
    )  # fmt: skip
    assert [hours_until(job["expected_start"]) for job in (await yard.get("/overview"))["waiting"]] == [1, 2]

    await yard.act("pause", second)
    answer = await explain(yard, third)
    assert (answer["blocked_by"], answer["hours"]) == ([first.id, second.id], None)
    assert ((await explain(yard, second))["reason"], (await explain(yard, second))["hours"]) == (
        "paused",
        None,
    )

    assert without_wait((await explain(yard, second))["message"]) == "Paused by hand. Resume the job."

    await yard.act("resume", second)
    await server.finish(lease, kind="fail")
    answer = await explain(yard, third)
    assert (answer["reason"], answer["blocked_by"], answer["hours"]) == ("blocked", [first.id], None)
    assert without_wait(answer["message"]) == (
        f"Behind job {first.id}, which blocks the lane. "
        "The lane goes on when someone retries, skips or deletes that job."
    )
    assert [job["expected_start"] for job in (await yard.get("/overview"))["waiting"]] == [None, None]


async def test_a_job_whose_server_was_lost_waits_for_a_person(yard):
    server = await server_with_history(yard)
    job = await shop.transfer.enqueue()
    await server.take()
    await server.crash()
    await yard.wait(job, "waiting", reason="unknown")
    answer = await explain(yard, job)
    assert (answer["reason"], answer["hours"]) == ("unknown", None)
    assert answer["message"].lower().count("retry, skip or delete it") == 1


async def test_a_chain_of_dependencies_adds_up(yard):
    server = await server_with_history(yard, (shop.echo, ()))
    first = await shop.echo.enqueue()
    await server.take()
    second = await shop.echo.options(depends_on=[first]).enqueue()
    deadline = datetime.fromtimestamp(datetime.now(UTC).timestamp() + HOUR, UTC)
    third = await shop.echo.options(depends_on=[first, second], deadline=deadline).enqueue()
    answer = await explain(yard, third)
    assert (answer["reason"], answer["blocked_by"], answer["hours"]) == (
        "dependency",
        [first.id, second.id],
        2,
    )
    assert "its deadline will pass first" in answer["message"]
    await yard.act("pause", second)
    assert (await explain(yard, third))["hours"] is None


async def test_times_pauses_and_missing_servers_are_explained(yard):
    later, plain = await shop.echo.options(delay="3h").enqueue(), await shop.add.enqueue(1)
    assert ((await explain(yard, later))["reason"], (await explain(yard, later))["hours"]) == ("scheduled", 3)
    answer = await explain(yard, plain)
    assert (answer["reason"], answer["hours"]) == ("no_server", None)
    assert answer["message"].endswith("that can run it. No executor of shop is taking jobs: start one.")

    server = await server_with_history(yard, slots=2, types=["echo", "export"])
    assert "No running executor of shop takes add" in (await explain(yard, plain))["message"]
    assert "needs 3 slots" in (await explain(yard, await shop.export.enqueue()))["message"]

    await yard.override("types/echo", backoff="10h", max_backoff="10h")
    failing = await shop.echo.enqueue()
    await server.run("error", error="boom")
    answer = await explain(yard, failing)
    assert answer["reason"] == "retry"
    assert answer["hours"] == hours_until((await yard.job(failing))["run_at"])

    held = await shop.echo.enqueue()
    for body, hours in (({"for": "2h", "note": "migration"}, 2), ({"note": "migration"}, None)):
        await yard.ok("POST", "/apps/shop/types/echo/pause", body)
        answer = await explain(yard, held)
        assert (answer["reason"], answer["hours"]) == ("paused", hours)
        assert answer["message"].lower().count("resume") == 1
        assert "Resume the type echo" in answer["message"] and "migration" in answer["message"]


async def test_the_overview_lists_jobs_by_their_expected_start_and_those_without_one_last(yard):
    server = await server_with_history(yard, (shop.post, ("x",)), types=["echo", "post"])
    await shop.post.enqueue("a")
    await server.take()
    await shop.add.enqueue(1)
    await shop.echo.options(delay="3h").enqueue()
    await shop.post.enqueue("a")
    await shop.echo.enqueue()
    waiting = (await yard.get("/overview"))["waiting"]
    assert [job["reason"] for job in waiting] == ["no_slot", "queue", "scheduled", "no_server"]


async def test_limits_give_the_time_at_which_they_will_let_a_job_through(yard):
    app = App("mill")
    paced = app.queue("paced", rate_limit=1)
    one_at_a_time = app.job(name="one_at_a_time", concurrency=1)(shop.echo.handler)
    metered = app.job(name="metered", limit=app.limit("crm", rate="2/3h"))(shop.echo.handler)
    in_lane = app.job(name="in_lane", queue=paced)(shop.echo.handler)
    plain = app.job(name="plain")(shop.echo.handler)
    await yard.register(app)
    server = await server_with_history(yard, (one_at_a_time, ()), app=app, slots=10)
    jobs = {kind: [await kind.enqueue() for _ in range(5)] for kind in (one_at_a_time, metered, in_lane)}
    leases = await server.claim(10)
    await server.finish(*(lease for lease in leases if lease.type != "one_at_a_time"))

    async def outlook(kind, start):
        answers = [await explain(yard, job) for job in jobs[kind][start:]]
        return [(each["reason"], each["ahead"], each["hours"]) for each in answers]

    assert await outlook(one_at_a_time, 1) == [("concurrency_limit", n, n + 1) for n in range(4)]
    assert await outlook(metered, 2) == [("rate_limit", 0, 3), ("rate_limit", 1, 3), ("rate_limit", 2, 6)]
    assert await outlook(in_lane, 1) == [("rate_limit", 0, 1)] + [("queue", n, n + 1) for n in (1, 2, 3)]
    assert "The limit crm allows 2/3h" in (await explain(yard, jobs[metered][2]))["message"]
    # Jobs that are held are in nobody's way.
    answer = await explain(yard, await plain.enqueue())
    assert (answer["reason"], answer["ahead"], answer["hours"]) == ("no_slot", 0, 0)

    await yard.ok("PATCH", "/apps/mill/types/one_at_a_time/settings", {"concurrency": 0})
    assert (await explain(yard, jobs[one_at_a_time][1]))["hours"] is None


async def test_a_job_whose_turn_comes_after_the_year_9999_has_no_expected_start(yard):
    app = App("mill")
    rare = app.job(name="rare", limit=app.limit("crm", rate="1/36500d"))(shop.echo.handler)
    plain = app.job(name="plain")(shop.echo.handler)
    await yard.register(app)
    server = await server_with_history(yard, (plain, ()), app=app)
    jobs = [await rare.enqueue() for _ in range(100)]
    await server.finish(await server.take())
    assert (await explain(yard, jobs[1]))["hours"] >= 36_500 * 24
    assert (await explain(yard, jobs[-1]))["expected_start"] is None
    assert (await yard.get("/overview"))["waiting"][0]["id"] == jobs[1].id
    await yard.get("/apps/mill/backlog/forecast")


async def test_an_explanation_shows_no_job_that_the_caller_may_not_see(yard):
    server = await server_with_history(yard, (shop.echo, ()), slots=1)
    theirs = [await shop.post.options(tenant="other").enqueue("a")]
    await server.take()
    theirs += [await shop.echo.options(tenant="other", priority="high").enqueue() for _ in range(3)]
    in_line = await shop.echo.options(tenant="acme").enqueue()
    in_lane = await shop.post.options(tenant="acme").enqueue("a")
    dependent = await shop.echo.options(tenant="acme", depends_on=theirs[:1]).enqueue()
    token = (await yard.ok("POST", "/tokens", {"name": "acme", "role": "viewer", "tenants": ["acme"]}))[
        "token"
    ]
    for job in (in_line, in_lane, dependent):
        answer = await explain(yard, job, token=token)
        assert not answer["ahead"] and not answer["blocked_by"]
        assert f"job {theirs[0].id}" not in answer["message"]
        assert answer["hours"] == (await explain(yard, job))["hours"]
    await yard.sql(
        "UPDATE jobyard.jobs SET parent = $1, duplicate_of = $1 WHERE id = $2", theirs[1].id, in_line.id
    )
    for reader, other in (({"token": token}, None), ({}, theirs[1].id)):
        shown = await yard.get(f"/jobs/{in_line.id}", **reader)
        assert (shown["parent"], shown["duplicate_of"]) == (other, other)
    named = ("detail", "depends_on", "waits_for")
    limited, whole = await yard.get(f"/jobs/{dependent.id}", token=token), await yard.job(dependent)
    for job in (limited, whole):
        job["detail"] = without_wait(job["detail"])
    assert [limited[name] for name in named] == ["Waiting for another job", [], []]
    assert [whole[name] for name in named] == [f"Waiting for job {theirs[0].id}", *[[theirs[0].id]] * 2]
    assert not any(job["depends_on"] for job in (await yard.get("/overview", token=token))["waiting"])
    assert (await yard.call("GET", f"/jobs/{theirs[1].id}/explain", token=token))[0] == 404
    assert hours_until((await yard.get("/overview", token=token))["waiting"][0]["expected_start"]) == 3


def test_the_time_left_of_a_running_job_goes_by_those_that_ran_as_long():
    times = RunTimes([1, 1, 1, 61])
    assert (times.left(0, None), times.left(11, None), times.left(100, 0.8)) == (16, 50, pytest.approx(25))
    assert [times.left(0.5, None, quantile) for quantile in (0.1, 0.9)] == [0.5, 60.5]


@pytest.mark.parametrize(
    ("counts", "rate"),
    [
        ([2] * 12, 24),
        ([7, 12, 9, 6, 14, 10, 8, 11, 9, 13, 5, 10], 114),
        ([9] * 6 + [6, 12] * 2 + [9, 32], 108),
        ([2] * 4 + [50] * 4 + [2] * 4, 24),
        ([0, 0, 800, 0, 0, 0, 0, 800, 0, 0, 0, 400], 2000),
        ([0] * 4 + [3] * 8, None),
    ],
    ids=["even", "by chance", "a burst", "a long burst", "regular batches", "it has stopped"],
)
def test_only_jobs_that_keep_coming_count_as_a_steady_stream(counts, rate):
    key = BucketKey("a", "", 1, 25, False, "", "")
    rates = steady_rates([(key, *each) for each in enumerate(counts) if each[1]], 1)
    assert rates.get(key) == pytest.approx(rate)


@pytest.mark.parametrize(
    ("parts", "means"), [(1, [4, 4, 4, 4]), (2, [1.5, 1.5, 6.5, 6.5]), (9, [1, 2, 3, 10])]
)
def test_varied_run_times_have_the_mean_of_their_sample(parts, means):
    times = RunTimes([10, 2, 1, 3])
    assert [times.mean_near(quantile, parts) for quantile in (0, 0.25, 0.5, 0.99)] == means
