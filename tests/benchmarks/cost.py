"""What one job costs Jobyard, from its enqueue in a batch to its last event."""

from dataclasses import dataclass

from tests.benchmarks.drain import drain
from tests.benchmarks.enqueue import enqueue
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.report import table
from tests.benchmarks.site import fresh_site

_BYTES = """
SELECT pg_current_wal_lsn() - '0/0' AS "WAL",
    pg_table_size('jobyard.finished_jobs') AS "Finished jobs: table",
    pg_indexes_size('jobyard.finished_jobs') AS "Finished jobs: indexes",
    pg_total_relation_size('jobyard.event_log') AS "Event log",
    sum(pg_table_size(relid)) AS "Other tables, which reuse their space",
    sum(pg_indexes_size(relid)) AS "Their indexes"
FROM pg_stat_user_tables WHERE relname NOT IN ('finished_jobs', 'event_log')
"""


@dataclass(frozen=True)
class Phase:
    """Per job."""

    cpu: dict[str, float]
    written: dict[str, float]


@dataclass(frozen=True)
class Cost:
    jobs: int
    slots: int
    enqueue: Phase
    drain: Phase


async def measure_cost(server_url: str, jobs: int, slots: int) -> Cost:
    async with fresh_site(server_url, jobs) as site, Jobyard(site, slots).running() as system:
        empty = await _bytes(system)
        enqueued = await enqueue(system, jobs, singly=False)
        loaded = await _bytes(system)
        drained = await drain(site, system, jobs)
        done = await _bytes(system)
    return Cost(
        jobs,
        slots,
        Phase(enqueued.cpu, {name: (loaded[name] - empty[name]) / jobs for name in done}),
        Phase(drained.cpu, {name: (done[name] - loaded[name]) / jobs for name in done}),
    )


async def _bytes(system: Jobyard) -> dict[str, int]:
    sizes = await system.site.database.fetchrow(_BYTES)
    return {name: int(size) for name, size in sizes.items()} | {"Stream": (await system.stream()).bytes}


def cost_report(cost: Cost) -> str:
    def row(name: str, first: float, second: float) -> tuple[str, ...]:
        return name, *(f"{value:,.1f}" for value in (first, second, first + second))

    first, second = cost.enqueue, cost.drain
    rows = [
        row(f"CPU µs: {name}", first.cpu.get(name, 0) * 1e6, second.cpu.get(name, 0) * 1e6)
        for name in first.cpu | second.cpu
    ]
    rows += [row(f"Bytes: {name}", first.written[name], second.written[name]) for name in first.written]
    title = (
        f"Cost per job: {cost.jobs:,} with one small argument, enqueued in batches and drained with "
        f"{cost.slots:,} slots.\n"
        "A checkpoint lies between the two, so the drain's WAL has an image of each page that it changes."
    )
    return table(title, ("Per job", "Enqueue", "Drain", "Both"), rows)
