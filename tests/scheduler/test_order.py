from datetime import UTC, datetime, timedelta

import pytest

from jobyard import Conflict
from tests.support import shop


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


async def test_jobs_start_by_priority_then_start_time_then_id_as_the_overview_says(yard):
    low = await shop.print_labels.enqueue()
    plain, other_type = await shop.echo.enqueue(), await shop.add.enqueue(1)
    earlier = await shop.add.options(run_at=ago(hours=1)).enqueue(1)
    high = await shop.print_labels.options(priority="high").enqueue()
    top = await shop.echo.options(priority=0).enqueue()
    expected = [job.id for job in (top, high, earlier, plain, other_type, low)]
    assert [job["id"] for job in (await yard.get("/overview"))["waiting"]] == expected
    server = await yard.puppet()
    assert [lease.job_id for lease in [*await server.claim(2), *await server.claim()]] == expected


async def test_the_next_free_slot_respects_a_changed_priority(yard):
    first, second = await shop.echo.enqueue(), await shop.echo.enqueue()
    assert (await yard.ok("PATCH", f"/jobs/{second.id}", {"priority": "high"}))["priority"] == 25
    assert [lease.job_id for lease in await (await yard.puppet()).claim()] == [second.id, first.id]
    status, problem = await yard.call("PATCH", f"/jobs/{first.id}", {"priority": 1})
    assert (status, f"job {first.id} is running" in problem["detail"]) == (409, True)


async def test_a_server_gets_no_more_than_it_can_start(yard):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(10))
    assert len(await (await yard.puppet()).claim(3)) == 3
    assert (await yard.get("/overview"))["counts"] == {"running": 3, "waiting": 7}


async def test_a_delayed_job_starts_no_earlier_than_its_time(yard):
    job = await shop.echo.options(delay="700ms").enqueue()
    await (await yard.puppet()).take()
    found = await yard.job(job)
    created, run_at, started = (
        datetime.fromisoformat(found[f"{name}_at"]) for name in ("created", "run", "started")
    )
    assert started >= run_at == created + timedelta(milliseconds=700)


@pytest.mark.parametrize("days", [40, 3653])
async def test_a_job_far_ahead_waits_and_then_runs_once(yard, days):
    job = await shop.echo.options(delay=f"{days} days").enqueue()
    server = await yard.puppet()
    assert await server.claim() == []
    await yard.wait(job, "waiting", reason="scheduled")
    await yard.scheduler.stop()
    await yard.sql(
        "UPDATE jobyard.jobs SET run_at = run_at - $1::interval, due_at = due_at - $1::interval",
        timedelta(days=days),
    )
    await yard.start_scheduler()
    await server.finish(await server.take())
    assert await yard.event_names(job) == ["queued", "started", "completed"]


async def test_a_job_never_starts_after_its_deadline(yard):
    late, on_time = await shop.echo.options(deadline=ago(seconds=1)).enqueue(), await shop.echo.enqueue()
    assert [lease.job_id for lease in await (await yard.puppet()).claim(1)] == [on_time.id]
    await yard.wait(late, "timed_out", reason="deadline", history=[])


async def test_a_failed_attempt_is_retried_after_its_backoff_and_kept_in_the_history(yard):
    job = await shop.echo.enqueue()
    server = await yard.puppet(name="worker-1")
    await server.finish(await server.take(), kind="error", error="out of stock", traceback="line 7")
    found = await yard.wait(job, "waiting", reason="retry", attempts=10, error="out of stock")
    [past] = found["history"]
    assert (past["server"], past["error"], past["traceback"]) == ("worker-1", "out of stock", "line 7")
    wait = datetime.fromisoformat(found["run_at"]) - datetime.fromisoformat(past["finished_at"])
    assert 5 <= wait.total_seconds() <= 6
    assert await yard.event_names(job) == ["queued", "started", "retrying"]


async def test_a_retry_by_hand_keeps_the_id_and_history_and_gives_fresh_attempts(yard):
    job = await shop.misbehave.enqueue("error")
    server = await yard.puppet()
    for _ in range(2):
        for attempt in (1, 2):
            lease = await server.take()
            assert (lease.job_id, lease.attempt) == (job.id, attempt)
            await server.finish(lease, kind="error", error="no")
        await yard.wait(job, "failed")
        await job.retry()
    await server.finish(await server.take())
    assert len((await yard.job(job))["history"]) == 5
    with pytest.raises(Conflict, match="is completed"):
        await job.retry()


async def test_a_new_scheduler_finds_the_jobs_of_more_tenants_than_it_reads_at_once(yard):
    await shop.app.enqueue_many(
        shop.echo.options(tenant=f"t{n}", delay="1d").prepare() for n in range(10_100)
    )
    last = await shop.echo.options(tenant="z").enqueue()
    await yard.scheduler.stop()
    await yard.start_scheduler()
    assert (await (await yard.puppet()).take()).job_id == last.id


async def test_a_new_scheduler_finds_every_bucket_and_attempt_in_the_tables(yard):
    options = [{"tenant": tenant, "priority": priority} for tenant in (None, "a", "b") for priority in (1, 2)]
    jobs = [
        await job_type.options(**each).enqueue() for each in options for job_type in (shop.echo, shop.where)
    ]
    server = await yard.puppet()
    first = await server.take()
    await yard.scheduler.stop()
    await yard.start_scheduler()
    leases = [first, *await server.claim()]
    assert sorted(lease.job_id for lease in leases) == [job.id for job in jobs]
    await server.finish(*leases)
    assert (await yard.get("/overview"))["counts"] == {"running": 0, "waiting": 0}


async def test_jobs_that_a_scheduler_has_read_ahead_still_follow_every_change(yard):
    server = await yard.puppet()
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(200))
    waiting = sorted(job["id"] for job in (await yard.get("/jobs", limit=200))["items"])

    async def run(count):
        for _ in range(count):
            assert (await server.run()).job_id == waiting.pop(0)

    async def change_the_next_jobs():
        await run(12)
        await yard.act("pause", waiting.pop(0))
        await run(12)
        await yard.act("cancel", waiting.pop(0))
        await run(12)
        await yard.ok("PATCH", f"/jobs/{waiting.pop(0)}", {"priority": "low"})
        await run(12)
        parent = waiting[0]
        dependent = await shop.add.options(depends_on=[parent], priority="high").enqueue(1)
        waiting.insert(1, dependent.id)
        await run(12)

    await change_the_next_jobs()
    other = await yard.start_scheduler()
    await change_the_next_jobs()
    await other.stop()
