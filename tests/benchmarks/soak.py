"""A steady load for minutes, while retention deletes finished jobs, with or without an old snapshot open."""

import asyncio
import time
from array import array
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import asyncpg
import click
import psutil

from tests.benchmarks.arrivals import TICK_SECONDS, Arrivals
from tests.benchmarks.jobyard_app import end_soak
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.site import fresh_site
from tests.benchmarks.soak_notes import RECORD
from tests.benchmarks.usage import CpuMeter, describe_cpu, resident_bytes


@dataclass(frozen=True)
class Sample:
    """Taken at the end of a minute."""

    enqueue_rate: float
    kept: int
    """Finished jobs that retention has not deleted, as PostgreSQL's statistics count them."""
    database_bytes: int
    memory: dict[str, int]


@dataclass(frozen=True)
class Minute:
    """The waits, in seconds, are those of the jobs that were due in it."""

    p50: float
    p99: float
    mean_backlog: float
    end: Sample


@dataclass(frozen=True)
class Soak:
    peak: float
    rate: float
    minute_seconds: int
    minutes: list[Minute]
    jobs: int
    deleted: int


async def measure_soak(
    server_url: str, peak: float, slots: int, minutes: int, minute_seconds: int, old_snapshot: bool
) -> Soak:
    # Retention is at work before the first minute begins, so that the first and the last are alike.
    retention, every, warm_up = minute_seconds / 6, minute_seconds / 12, minute_seconds / 4
    async with fresh_site(server_url, 0) as site:
        notes = site.folder / "soak"
        async with Jobyard(site, slots).running(BENCH_SOAK_NOTES=str(notes)) as system:
            await system.call(
                "PATCH", "/apps/bench/types/arrival/settings", {"retention": f"{retention:.3f}s"}
            )
            await system.call(
                "PATCH", "/apps/system/tasks/delete_old_jobs/settings", {"every": f"{every:.3f}s"}
            )
            await system.start_worker()

            arrivals = Arrivals(peak / 2, warm_up + minutes * minute_seconds)
            load = asyncio.create_task(arrivals.run())
            await asyncio.sleep(warm_up)
            async with _snapshot(site.url) if old_snapshot else nullcontext():
                ends = [arrivals.began + warm_up + minute_seconds * (n + 1) for n in range(minutes)]
                samples = [await _watch(system, arrivals, end) for end in ends]
            await load
            kept = await site.database.fetchval("SELECT count(*) FROM jobyard.jobs WHERE type = 'arrival'")
            unfinished = await site.database.fetchval("SELECT count(*) FROM jobyard.live_jobs")
            await _finish(system, arrivals.stored)
        waits = _waits(notes, arrivals, warm_up, minute_seconds, minutes)

    if kept > 3 * (retention + every) * peak / 2 + unfinished:
        raise BrokenRun(f"retention fell behind: {kept:,} jobs were left")
    rate = arrivals.batch / TICK_SECONDS
    figures = [_minute(each, sample, rate) for each, sample in zip(waits, samples, strict=True)]
    return Soak(peak, rate, minute_seconds, figures, arrivals.stored, arrivals.stored - kept)


@asynccontextmanager
async def _snapshot(url: str) -> AsyncIterator[None]:
    connection = await asyncpg.connect(url)
    try:
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            count = "SELECT count(*), max(id) FROM jobyard.jobs"
            before = await connection.fetchrow(count)
            yield
            if await connection.fetchrow(count) != before:
                raise BrokenRun("the snapshot was not held")
    finally:
        await connection.close()


async def _watch(system: Jobyard, arrivals: Arrivals, end: float) -> Sample:
    meter, before = CpuMeter(system.metered()), arrivals.stored
    await asyncio.sleep(end - time.monotonic())
    jobs = arrivals.stored - before
    rate, cpu = jobs / (time.monotonic() - meter.began), meter.per_job(jobs, "client") if jobs else {}
    system.processes.check_alive()
    # From the statistics, because counting rows would take time from the run.
    kept, size = await system.site.database.fetchrow(
        "SELECT pg_stat_get_live_tuples('jobyard.finished_jobs'::regclass),"
        " pg_database_size(current_database())"
    )
    # PostgreSQL's processes would each count the buffers that they share.
    pids = {name: pid for name, pid in system.metered().items() if name != "PostgreSQL"}
    click.echo(f"  {rate:,.0f} jobs/s enqueued, {kept:,} finished jobs kept{describe_cpu(cpu)}", err=True)
    return Sample(rate, kept, size, {name: resident_bytes(psutil.Process(pid)) for name, pid in pids.items()})


async def _finish(system: Jobyard, jobs: int) -> None:
    async def all_ended() -> bool:
        return await system.site.is_empty("jobyard.live_jobs WHERE app = 'bench'")

    await system.processes.until("every outcome", all_ended)
    await end_soak.enqueue()
    await system.processes.until("the executor's last notes", all_ended)
    await system.processes.until("every event", system.events_published)
    # By the totals and the stream's position, because the jobs are deleted and the oldest events discarded.
    completed = await system.site.database.fetchval(
        "SELECT sum(completed) - 1 FROM jobyard.totals WHERE app = 'bench' AND tenant = ''"
    )
    events = (await system.stream()).last_seq
    if completed != jobs or events < 3 * jobs:
        raise BrokenRun(f"{jobs:,} jobs gave {completed:,} completions and {events:,} events")


def _waits(notes: Path, arrivals: Arrivals, warm_up: float, seconds: int, minutes: int) -> list[array]:
    waits, ids = [array("d") for _ in range(minutes)], set()
    for job_id, tick, at in RECORD.iter_unpack(notes.read_bytes()):
        ids.add(job_id)
        if 0 <= (minute := int((tick * TICK_SECONDS - warm_up) // seconds)) < minutes:
            waits[minute].append(at - arrivals.due(tick))
    if not len(ids) == (starts := notes.stat().st_size // RECORD.size) == arrivals.stored:
        raise BrokenRun(f"{len(ids):,} of {arrivals.stored:,} jobs started, {starts:,} times in all")
    return waits


def _minute(waits: array, end: Sample, rate: float) -> Minute:
    ordered = sorted(waits)
    # By Little's law, the mean number of waiting jobs is their rate times their mean wait.
    backlog = rate * sum(ordered) / len(ordered)
    return Minute(ordered[len(ordered) // 2], ordered[len(ordered) * 99 // 100], backlog, end)
