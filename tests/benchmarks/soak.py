"""A steady load for minutes, while retention deletes finished jobs, with or without an old snapshot open."""

import asyncio
import time
from array import array
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

import click
import psutil

from tests.benchmarks.arrivals import Arrivals
from tests.benchmarks.contender import Contender, Soaked
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.site import Site, connection_to
from tests.benchmarks.usage import CpuMeter, describe_cpu, resident_bytes

MOST_BEHIND_MINUTES = 1 / 6
"""A run is given up once the next job to start was due so long ago."""


@dataclass(frozen=True)
class Sample:
    """Taken at the end of a minute."""

    enqueue_rate: float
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
    system: str
    setting: str
    rate: int
    minute_seconds: float
    minutes: list[Minute]
    """Fewer than planned if the run was given up."""
    jobs: int
    deleted: int
    stream_bytes: int
    fell_behind: str | None


async def measure_soak(
    contender: Contender, server_url: str, rate: int, minutes: int, seconds: float, old_snapshot: bool = False
) -> Soak:
    """`seconds` is the length of a minute, and everything else is scaled with it."""
    retention, every, warm_up = max(1, seconds / 6), max(1, seconds / 12), seconds / 2
    most_behind = seconds * MOST_BEHIND_MINUTES
    async with contender.installed(server_url, 0) as (site, system):
        await system.start_retention(retention, every)
        await system.start_worker()
        # The clock starts only once the worker is up.
        await system.enqueue_arrivals(1, 0)
        await system.processes.until("the first job", partial(site.spans.reach, 1))

        arrivals = Arrivals(rate, warm_up + minutes * seconds, system.enqueue_arrivals)
        bounds = [arrivals.began + warm_up + number * seconds for number in range(minutes + 1)]
        load = asyncio.create_task(arrivals.run())
        # The stream is full and retention at work before the first minute, so that it is like the last.
        await asyncio.sleep(warm_up * 0.9)
        stream_bytes = await system.limit_stream_to_its_size()
        await asyncio.sleep(bounds[0] - time.monotonic())
        async with _snapshot(site.url) if old_snapshot else nullcontext():
            samples = await _watch(site, system, arrivals, bounds[1:], most_behind)
        await load
        ended = time.monotonic()

        jobs, kept = arrivals.stored + 1, await system.finished_jobs_kept()
        await system.processes.until("every job to start", partial(site.spans.reach, jobs))
        await system.processes.until("every outcome", system.outcomes_recorded)
        lag = await system.processes.until("every event", system.events_published) - ended
        await system.verify_totals(jobs)
        _, dues, starts = site.spans.read(jobs)

    fell_behind = None
    if len(samples) < minutes:
        fell_behind = f"fell {most_behind:.2g} s behind by minute {len(samples) + 1}"
    elif lag > most_behind:
        fell_behind = f"outcomes and events were {lag:.1f} s behind at the end"
    elif kept > 3 * (retention + every) * arrivals.rate:
        fell_behind = f"retention fell behind, with {kept:,} jobs left"
    waits = _waits_by_minute(dues, starts, bounds[0], seconds, minutes)
    figures = [_minute(waits[n], sample, arrivals.rate) for n, sample in enumerate(samples) if waits[n]]
    names = contender.system, contender.setting
    return Soak(*names, arrivals.rate, seconds, figures, jobs, jobs - kept, stream_bytes, fell_behind)


@asynccontextmanager
async def _snapshot(url: str) -> AsyncIterator[None]:
    async with connection_to(url) as connection, connection.transaction(isolation="repeatable_read"):
        snapshot = "SELECT pg_current_snapshot()::text"
        before = await connection.fetchval(snapshot)
        yield
        if await connection.fetchval(snapshot) != before:
            raise BrokenRun("the snapshot was not held")


async def _watch(
    site: Site, system: Soaked, arrivals: Arrivals, ends: Sequence[float], most_behind: float
) -> list[Sample]:
    """A sample for each minute, until the system falls too far behind."""
    samples: list[Sample] = []
    for end in ends:
        began, before, meter = time.monotonic(), arrivals.stored, CpuMeter(system.metered())
        while (left := end - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.5))
            system.processes.check_alive()
            if arrivals.seconds_behind(site.spans.count()) > most_behind:
                arrivals.stop()
                return samples
        jobs = arrivals.stored - before
        rate, cpu = jobs / (time.monotonic() - began), meter.per_job(jobs, "client") if jobs else {}
        click.echo(
            f"    {rate:,.0f} jobs/s enqueued{describe_cpu(cpu if system.metered() else {})}", err=True
        )
        size = await site.database.fetchval("SELECT pg_database_size(current_database())")
        # PostgreSQL's processes would each count the buffers that they share.
        pids = {name: pid for name, pid in system.metered().items() if name != "PostgreSQL"}
        samples.append(
            Sample(rate, size, {name: resident_bytes(psutil.Process(pids[name])) for name in pids})
        )
    return samples


def _waits_by_minute(dues: array, starts: array, began: float, seconds: float, minutes: int) -> list[array]:
    waits = [array("d") for _ in range(minutes)]
    for due, start in zip(dues, starts, strict=True):
        if 0 <= (minute := int((due - began) // seconds)) < minutes:
            waits[minute].append(start - due)
    return waits


def _minute(waits: array, end: Sample, rate: float) -> Minute:
    ordered = sorted(waits)
    # By Little's law, the mean number of waiting jobs is their rate times their mean wait.
    backlog = rate * sum(ordered) / len(ordered)
    return Minute(ordered[len(ordered) // 2], ordered[len(ordered) * 99 // 100], backlog, end)
