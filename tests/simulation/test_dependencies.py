import json

import asyncpg
import pytest

from jobyard import Conflict, Invalid, TooLarge
from jobyard_scheduler.maintenance.retention import Retention
from tests.support import shop

ECHO = {"app": "shop", "type": "echo"}


def after(*parents, **options):
    return shop.echo.options(depends_on=parents, **options).enqueue()


async def test_a_failure_skips_the_dependents_unless_they_say_always_and_its_retry_brings_them_back(world):
    parent, server = await after(), await world.puppet()
    child, cleanup = await after(parent), await after(parent, always=True)
    grandchild = await after(child)
    await server.run("fail")
    late = await after(parent)
    assert await world.facts([child, grandchild, late], "state", "reason") == [("skipped", "dependency")] * 3
    with pytest.raises(Conflict, match="retry that one"):
        await child.retry()
    await parent.retry()
    assert await server.drain() == [job.id for job in (cleanup, parent, child, late, grandchild)]


@pytest.mark.parametrize("route", ["message", "inbox", "sql"])
async def test_an_entry_depends_on_earlier_entries_of_its_batch_and_on_no_later_one(world, route):
    async def send(jobs):
        if route == "sql":
            try:
                return await world.sql("SELECT jobyard.enqueue_many($1)", json.dumps(jobs))
            except asyncpg.DataError as error:
                return str(error)
        filler = [ECHO | {"args": {"value": "x" * 250_000}, "delay": "1d"}] * (4 if route == "inbox" else 0)
        _, answer = await world.call("POST", "/jobs/batch", {"jobs": jobs + filler})
        return answer.get("detail") or answer["ids"][: len(jobs)]

    assert "jobs[0]: depends_on: no earlier entry" in await send(
        [ECHO | {"depends_on": ["a"]}, ECHO | {"ref": "a"}]
    )
    assert "jobs[1]: ref: an earlier entry" in await send([ECHO | {"ref": "a"}] * 2)
    assert "jobs[1]: depends_on: app shop has no job" in await send([ECHO, ECHO | {"depends_on": [10**9]}])
    twin = await after(unique="u", priority=100)
    ids = await send(
        [
            ECHO | {"ref": "a", "unique": "u"},
            ECHO | {"ref": "b", "depends_on": ["a"]},
            ECHO | {"depends_on": ["b", twin.id]},
        ]
    )
    assert await (await world.puppet()).drain() == ids


async def test_a_job_depends_only_on_jobs_of_its_app_and_on_at_most_ten_thousand(world):
    app, _ = await world.with_task()
    with pytest.raises(Invalid, match="app shop has no job"):
        await after(await app.types["report"].enqueue(1))
    with pytest.raises(TooLarge):
        await after(*range(1, 10_002))
    ids = (await world.ok("POST", "/jobs/batch", {"jobs": [ECHO] * 10_000}))["ids"]
    last = await after(*ids, priority=0)
    assert await (await world.puppet()).drain() == [*ids, last.id]


async def test_more_dependents_than_one_turn_takes_and_long_chains_are_all_reached(world):
    parent = await after()
    await shop.app.enqueue_many(shop.echo.options(depends_on=[parent]).prepare() for _ in range(6_000))
    chain = [ECHO | {"ref": str(n), "depends_on": [str(n - 1) if n else parent.id]} for n in range(70)]
    await world.ok("POST", "/jobs/batch", {"jobs": chain})
    await parent.cancel()
    await world.restart_scheduler()
    assert await world.sql("SELECT count(*) = 0 FROM jobyard.live_jobs")
    await parent.retry()
    assert await world.sql("SELECT count(*) = 0 FROM jobyard.finished_jobs")
    assert len(await (await world.puppet()).drain()) == 6_071


async def test_a_job_that_something_unfinished_needs_outlasts_its_retention(world):
    needed, blocking, spent = await after(), await shop.post.enqueue("a"), await after()
    await after(needed, delay="400d")
    server = await world.puppet()
    for kind in ("completed", "fail", "completed"):
        await server.run(kind)
    await world.pass_time("365d")
    assert await Retention(world.database).delete_old_jobs() == 1
    assert [(await world.call("GET", f"/jobs/{job.id}"))[0] for job in (needed, blocking, spent)] == [
        200,
        200,
        404,
    ]


async def test_a_dependent_that_comes_back_is_still_paused(world):
    child = await after(parent := await after())
    await world.act("pause", child)
    await parent.cancel()
    await parent.retry()
    assert (await (await world.puppet()).drain(), await world.facts([child], "reason")) == (
        [parent.id],
        ["paused"],
    )


async def test_dependents_come_back_to_their_lane_in_their_former_order(world):
    parent = await after(queue="mail")
    child = await after(parent, queue="mail")
    jobs = [parent, child, await after(child, queue="mail"), await after(parent, queue="mail")]
    await parent.cancel()
    jobs.append(await after(parent, queue="mail"))
    await parent.retry()
    assert await (await world.puppet()).drain() == [job.id for job in jobs]


async def test_a_quick_retry_does_not_put_a_job_behind_its_own_dependent(world, monkeypatch):
    """The cancel takes many turns to reach the last dependent."""
    monkeypatch.setattr("jobyard_scheduler.dependencies.following.MOST_JOBS", 20)
    first = await after(queue="mail")
    await shop.app.enqueue_many(shop.echo.options(depends_on=[first]).prepare() for _ in range(600))
    await after(first, queue="mail")
    await first.cancel()
    await first.retry()
    assert (await (await world.puppet()).take()).job_id == first.id


async def test_in_a_blocking_queue_a_job_whose_dependency_failed_blocks_its_lane_when_its_turn_comes(world):
    parent, server = await after(), await world.puppet()
    earlier, child, later = [await after(*parents, queue="ledger") for parents in ((), (parent,), ())]
    of_parent, of_earlier = await server.claim()
    await server.finish(of_parent, kind="fail")
    late, last = await after(parent, queue="ledger", key="late"), await after(queue="ledger", key="late")
    assert await world.facts([child, late], "state", "blocking") == [("skipped", False), ("skipped", True)]
    assert (await world.get(f"/jobs/{later.id}/explain"))["blocked_by"] == [earlier.id, child.id]
    await server.finish(of_earlier)
    assert await server.claim() == []
    assert await world.facts([child, later], "reason", "queue_state") == [("dependency", 900), ("blocked", 0)]
    await world.pass_time("365d")
    assert await Retention(world.database).delete_old_jobs() == 1

    await world.act("skip", late)
    await parent.retry()
    assert await server.drain() == [job.id for job in (last, parent, child, later)]
    assert await world.facts([late], "state", "queue_state") == [("skipped", 1050)]


async def test_a_job_that_blocks_for_a_dependency_never_waits_unseen_for_one_that_has_rejoined_a_lane(world):
    parents = [await after(queue="ledger", key="own"), await after(queue="mail")]
    own, own_next = await after(parents[0], queue="ledger", key="own"), await after(queue="ledger", key="own")
    other, other_next = await after(parents[1], queue="ledger"), await after(queue="ledger")
    for parent in parents:
        await parent.cancel()
        await parent.retry()
    assert await world.facts([own, other], "state", "blocking") == [("waiting", False), ("skipped", True)]
    with pytest.raises(Conflict, match="comes back by itself"):
        await other.retry()
    order = await (await world.puppet()).drain()
    for lane in ([own_next, parents[0], own], [parents[1], other, other_next]):
        ids = [job.id for job in lane]
        assert [each for each in order if each in ids] == ids
