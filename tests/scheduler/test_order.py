from datetime import datetime, timedelta

from tests.support import shop


async def test_a_delayed_job_starts_no_earlier_than_its_time(yard):
    job = await shop.echo.options(delay="700ms").enqueue()
    await (await yard.puppet()).take()
    found = await yard.job(job)
    created, run_at, started = (
        datetime.fromisoformat(found[f"{name}_at"]) for name in ("created", "run", "started")
    )
    assert started >= run_at == created + timedelta(milliseconds=700)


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
