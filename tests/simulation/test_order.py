from datetime import datetime, timedelta

import pytest

from jobyard import Conflict
from tests.support import shop


async def test_jobs_start_by_priority_then_start_time_then_id_as_the_overview_says(world):
    low = await shop.print_labels.enqueue()
    plain, other_type = await shop.echo.enqueue(), await shop.add.enqueue(1)
    earlier = await shop.add.options(run_at=world.now - timedelta(hours=1)).enqueue(1)
    high = await shop.print_labels.options(priority="high").enqueue()
    top = await shop.echo.options(priority=0).enqueue()
    expected = [job.id for job in (top, high, earlier, plain, other_type, low)]
    assert [job["id"] for job in (await world.get("/overview"))["waiting"]] == expected
    server = await world.puppet()
    assert [lease.job_id for lease in [*await server.claim(2), *await server.claim()]] == expected


async def test_the_next_free_slot_respects_a_changed_priority(world):
    first, second = await shop.echo.enqueue(), await shop.echo.enqueue()
    assert (await world.ok("PATCH", f"/jobs/{second.id}", {"priority": "high"}))["priority"] == 25
    assert [lease.job_id for lease in await (await world.puppet()).claim()] == [second.id, first.id]
    status, problem = await world.call("PATCH", f"/jobs/{first.id}", {"priority": 1})
    assert (status, f"job {first.id} is running" in problem["detail"]) == (409, True)


async def test_a_server_gets_no_more_than_it_can_start(world):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(10))
    assert len(await (await world.puppet()).claim(3)) == 3
    assert (await world.get("/overview"))["counts"] == {"running": 3, "waiting": 7}


@pytest.mark.parametrize("days", [40, 3653])
async def test_a_job_far_ahead_waits_and_then_runs_once(world, days):
    job = await shop.echo.options(delay=f"{days} days").enqueue()
    server = await world.puppet()
    assert await server.claim() == []
    await world.wait(job, "waiting", reason="scheduled")
    await world.pass_time(timedelta(days=days, seconds=-1))
    assert await server.claim() == []
    await world.pass_time("1s")
    await server.finish(await server.take())
    assert await world.event_names(job) == ["queued", "started", "completed"]


async def test_a_job_never_starts_after_its_deadline(world):
    late = await shop.echo.options(deadline=world.now - timedelta(seconds=1)).enqueue()
    on_time = await shop.echo.enqueue()
    assert [lease.job_id for lease in await (await world.puppet()).claim(1)] == [on_time.id]
    await world.wait(late, "timed_out", reason="deadline", history=[])


async def test_a_failed_attempt_is_retried_after_its_backoff_and_kept_in_the_history(world):
    job = await shop.echo.enqueue()
    server = await world.puppet(name="worker-1")
    await server.finish(await server.take(), kind="error", error="out of stock", traceback="line 7")
    found = await world.wait(job, "waiting", reason="retry", attempts=10, error="out of stock")
    [past] = found["history"]
    assert (past["server"], past["error"], past["traceback"]) == ("worker-1", "out of stock", "line 7")
    wait = datetime.fromisoformat(found["run_at"]) - datetime.fromisoformat(past["finished_at"])
    assert 5 <= wait.total_seconds() <= 6
    assert await world.event_names(job) == ["queued", "started", "retrying"]


async def test_a_retry_by_hand_keeps_the_id_and_history_and_gives_fresh_attempts(world):
    job = await shop.misbehave.enqueue("error")
    server = await world.puppet()
    for _ in range(2):
        for attempt in (1, 2):
            lease = await server.take()
            assert (lease.job_id, lease.attempt) == (job.id, attempt)
            await server.finish(lease, kind="error", error="no")
        await world.wait(job, "failed")
        await job.retry()
    await server.finish(await server.take())
    assert len((await world.job(job))["history"]) == 5
    with pytest.raises(Conflict, match="is completed"):
        await job.retry()


async def test_a_new_scheduler_finds_the_jobs_of_more_tenants_than_it_reads_at_once(world):
    await shop.app.enqueue_many(
        shop.echo.options(tenant=f"t{n}", delay="1d").prepare() for n in range(10_100)
    )
    last = await shop.echo.options(tenant="z").enqueue()
    await world.restart_scheduler()
    assert (await (await world.puppet()).take()).job_id == last.id


async def test_jobs_that_a_scheduler_has_read_ahead_still_follow_every_change(world):
    server = await world.puppet()
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(200))
    waiting = sorted(job["id"] for job in (await world.get("/jobs", limit=200))["items"])

    async def run(count):
        for _ in range(count):
            assert (await server.run()).job_id == waiting.pop(0)

    async def change_the_next_jobs():
        await run(12)
        await world.act("pause", waiting.pop(0))
        await run(12)
        await world.act("cancel", waiting.pop(0))
        await run(12)
        await world.ok("PATCH", f"/jobs/{waiting.pop(0)}", {"priority": "low"})
        await run(12)
        parent = waiting[0]
        dependent = await shop.add.options(depends_on=[parent], priority="high").enqueue(1)
        waiting.insert(1, dependent.id)
        await run(12)

    await change_the_next_jobs()
    await world.restart_scheduler()
    await change_the_next_jobs()
