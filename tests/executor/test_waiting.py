"""Handlers that await other jobs: what can complete does, in bounded memory, and the rest gets `Deadlock`."""

import asyncio
import re

import psutil
import pytest

from tests.support import orchard
from tests.support.waiting import until

COUNT = "SELECT count(*) FROM jobyard.jobs WHERE type = $1 AND state = $2"


@pytest.fixture
async def start(yard):
    await yard.register(orchard.app)
    return lambda *options: yard.executor(*options, target="tests.support.orchard:app")


async def change(yard, type, **settings):
    await yard.ok("PATCH", f"/apps/orchard/types/{type}/settings", settings)


async def waiter(yard, name, job_type=orchard.await_told, **options):
    """A job, and a function that tells it which job to await."""
    file = yard.folder / name
    job = await job_type.options(**options).enqueue(str(file))

    async def tell(awaited):
        file.write_text(f"{(await yard.job(awaited))['type']} {awaited.id}")
        yard.release(name)

    return job, tell


async def held_by_the_cap(yard, type):
    """The explanation of the type's newest job, once it says so."""

    async def explained():
        for job in (await yard.get("/jobs", type=type, state="waiting", limit=1))["items"]:
            why = await yard.get(f"/jobs/{job['id']}/explain")
            return "cap on waiting handlers" in why["message"] and why
        return None

    return await until(explained)


async def test_a_recursion_through_dependencies_or_lanes_completes(yard, start):
    await start("--slots", 8)
    await (await orchard.grow.enqueue(depth=6)).result(30)
    assert await yard.sql(COUNT, "grow", "completed") == 127
    await (await orchard.graft.enqueue(depth=36)).result(30)


async def test_two_servers_at_their_caps_take_what_the_other_one_awaits(yard, start):
    await asyncio.gather(start("--slots", 1, "--types", "ping"), start("--slots", 1, "--types", "pong"))
    await (await orchard.ping.enqueue(depth=6)).result(30)


async def test_a_handler_that_would_wait_for_ever_gets_an_error_that_says_why(yard, start):
    await start("--slots", 8)
    expected = {}
    for job_type in (orchard.await_told, orchard.await_told_plain):
        job, tell = await waiter(yard, job_type.name, job_type)
        between = await orchard.weigh.options(depends_on=[job]).enqueue()
        last = await orchard.weigh.options(depends_on=[between]).enqueue()
        await tell(last)
        expected[job] = (
            f"job {last.id} depends on job {between.id}, and job {between.id} depends on job {job.id}"
        )

    job, tell = await waiter(yard, "lane", queue="rows")
    behind = await orchard.weigh.options(queue="rows").enqueue()
    await tell(await orchard.weigh.options(depends_on=[behind]).enqueue())
    expected[job] = f"and job {behind.id} is behind job {job.id} in its lane. So job {job.id} would await"

    job, tell = await waiter(yard, "itself")
    await tell(job)
    expected[job] = f"job {job.id} awaits its own result"
    for job, why in expected.items():
        assert why in await job.result(15)
    await until(lambda: yard.sql("SELECT bool_and(state = 'completed') FROM jobyard.jobs"))


async def test_only_the_newest_job_of_a_cycle_across_servers_gives_up(yard, start):
    await asyncio.gather(start("--types", "await_told"), start("--types", "await_told_plain"))
    outside, tell_outside = await waiter(yard, "outside")
    first, tell_first = await waiter(yard, "first")
    second, tell_second = await waiter(yard, "second", orchard.await_told_plain)
    await asyncio.gather(tell_outside(first), tell_first(second), tell_second(first))
    why = f"job {first.id} awaits job {second.id}. So job {second.id} would await job {first.id} for ever"
    assert [await job.result(15) for job in (second, first, outside)] == [why] * 3


@pytest.mark.parametrize("limit", ["concurrency", "tenant_concurrency"])
async def test_a_limit_is_a_deadlock_only_when_handlers_that_cannot_end_have_all_its_places(
    yard, start, limit
):
    await change(yard, "await_told", **{limit: 2})
    await start("--slots", 8)
    first, tell_first = await waiter(yard, "first")
    other, tell_other = await waiter(yard, "other")
    held_up = await orchard.await_told.enqueue()
    tomorrow = await orchard.await_told_plain.options(delay="1d").enqueue()
    await asyncio.gather(tell_first(held_up), tell_other(tomorrow))
    # Once this one has been told, the two waits above have been looked at too.
    marker, tell_marker = await waiter(yard, "marker", orchard.await_told_plain)
    await tell_marker(marker)
    await marker.result(15)
    assert await yard.facts([first, other], "state") == ["running", "running"]
    await tomorrow.cancel()
    assert await first.result(15) == "idle"

    (first, tell_first), (second, tell_second) = [await waiter(yard, name) for name in ("third", "fourth")]
    for tell in (tell_first, tell_second):
        await tell(await orchard.await_told.enqueue())
    assert re.match(
        f"job [0-9]+ needs one of the places under {limit}=2 of await_told", await second.result(15)
    )
    assert await first.result(15) == "idle"


async def test_jobs_that_a_handler_awaits_do_not_all_pass_the_cap_and_the_rest_say_so(yard, start):
    await change(yard, "weigh", concurrency=0)
    await start("--slots", 2)
    job = await orchard.harvest.enqueue(count=30)
    await until(lambda: yard.sql("SELECT count(*) = 30 FROM jobyard.jobs WHERE type = 'sort'"))
    why = await held_by_the_cap(yard, "sort")
    assert (why["reason"], why["expected_start"]) == ("no_slot", None)
    assert await (await orchard.await_told.enqueue()).result(15) == "idle"
    assert await yard.sql(COUNT, "sort", "running") <= 12
    await change(yard, "weigh", concurrency=None)
    await job.result(30)


async def test_the_processes_of_waiting_handlers_count_against_the_memory_of_the_slots(yard, start):
    await change(yard, "weigh", concurrency=0)
    await orchard.app.enqueue_many([orchard.pick.prepare(mebibytes=100)] * 8)
    executor = await start("--slots", 2)
    await yard.marked("pick", 2)
    assert await (await orchard.await_told.enqueue()).result(30) == "idle"
    children = psutil.Process(executor.popen.pid).children()
    # Two handlers of about 128 MiB each, and the heartbeat's process.
    assert (await yard.sql(COUNT, "pick", "running"), len(children)) == (2, 3)
    await change(yard, "weigh", concurrency=None)
    await until(lambda: yard.sql("SELECT bool_and(state = 'completed') FROM jobyard.jobs"))
