import asyncio
import signal
from collections import Counter

import pytest

import jobyard
from jobyard_cli.dev.postgres import LocalPostgres
from tests.conftest import prepare
from tests.support import shop
from tests.support.waiting import until

JOBS = 5_000
ENDINGS = ["completed", "failed", "timed_out", "canceled", "skipped"]


@pytest.fixture
def own_postgres(tmp_path):
    with LocalPostgres(tmp_path / "postgres") as server:
        yield server


@pytest.fixture
async def database_url(own_postgres):
    await prepare(own_postgres.url)
    return own_postgres.url


async def test_every_job_has_one_outcome_though_everything_crashes(bare_yard, own_postgres):
    yard = bare_yard
    await yard.start_settings()
    schedulers = [yard.process("scheduler", JOBYARD_LEASE="4s") for _ in range(2)]
    executors = await asyncio.gather(*(yard.executor("--slots", 10) for _ in range(2)))
    await asyncio.gather(*(scheduler.ready() for scheduler in schedulers))
    accepted, endings = [], {}

    async def produce():
        for _ in range(JOBS // 20):
            jobs = await asyncio.gather(*(shop.count.enqueue("ran", seconds=0.02) for _ in range(20)))
            accepted.extend(job.id for job in jobs)
            await until(lambda: len(accepted) - len(yard.marks("ran")) < 600, 60)

    async def listen():
        async for event in jobyard.subscribe("audit", app="shop", events=ENDINGS):
            endings.setdefault(event.data["id"], set()).add((event.id, event.type))

    async def break_things():
        await yard.marked("ran", 500)
        schedulers[0].signal(signal.SIGKILL)
        await yard.marked("ran", 1_200)
        executors[0].signal_all(signal.SIGKILL)
        await yard.marked("ran", 2_000)
        await asyncio.to_thread(yard.nats.kill)
        await asyncio.to_thread(yard.nats.start)
        await yard.marked("ran", 3_000)
        await asyncio.to_thread(own_postgres.kill)
        await asyncio.to_thread(own_postgres.start)

    listener = asyncio.create_task(listen())
    await asyncio.gather(produce(), break_things())
    await until(lambda: listener.done() or len(endings) >= JOBS, 90)
    listener.cancel()
    await asyncio.wait([listener])

    assert len(set(accepted)) == JOBS
    assert await yard.sql(
        "SELECT array_agg(id ORDER BY id) FROM jobyard.jobs WHERE state = 'completed'"
    ) == sorted(accepted)
    assert await yard.sql("SELECT count(*) FROM jobyard.jobs") == JOBS
    assert await yard.sql("SELECT sum(completed) FROM jobyard.totals WHERE tenant = ''") == JOBS
    assert {job: [kind for _, kind in events] for job, events in endings.items()} == {
        job: ["jobyard.job.completed"] for job in accepted
    }
    runs = Counter(map(int, yard.marks("ran")))
    lost = await yard.sql(
        "SELECT coalesce(array_agg(job_id), '{}') FROM jobyard.attempts WHERE outcome = 'lost'"
    )
    assert runs.keys() == set(accepted)
    assert {job for job, times in runs.items() if times > 1} <= set(lost)
    assert len(lost) <= 10
