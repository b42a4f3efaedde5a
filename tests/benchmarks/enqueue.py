"""How fast one client process enqueues, while no worker runs."""

import asyncio
import time
from dataclasses import dataclass

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.report import spread, table
from tests.benchmarks.rounds import Series
from tests.benchmarks.usage import CpuMeter, describe_cpu

CALLERS = 50


@dataclass(frozen=True)
class Enqueue:
    """Jobs a second."""

    jobs: int
    until_stored: float
    until_published: float
    cpu: dict[str, float]

    def __str__(self) -> str:
        return f"{self.until_stored:,.0f} jobs/s{describe_cpu(self.cpu)}"


async def measure_enqueue(contender: Contender, server_url: str, jobs: int, singly: bool) -> Enqueue:
    async with contender.installed(server_url, 0) as (_, system):
        # Opens the connections, and prepares their statements.
        await _one_by_one(system, CALLERS)
        figure = await enqueue(system, jobs, singly)
        await system.verify_waiting(CALLERS + jobs)
        return figure


async def enqueue(system: Installation, jobs: int, singly: bool) -> Enqueue:
    meter = CpuMeter(system.metered())
    await (_one_by_one(system, jobs) if singly else system.enqueue_many(jobs))
    stored = time.monotonic()
    published = await system.processes.until("every event", system.events_published)
    cpu = meter.per_job(jobs, "client") if system.metered() else {}
    return Enqueue(jobs, jobs / (stored - meter.began), jobs / (published - meter.began), cpu)


async def _one_by_one(system: Installation, jobs: int) -> None:
    left = iter(range(jobs))

    async def caller() -> None:
        for _ in left:
            await system.enqueue()

    await asyncio.gather(*(caller() for _ in range(CALLERS)))


def enqueue_report(series: list[Series[Enqueue]]) -> str:
    rows = [
        (
            each.system,
            each.setting,
            f"{each.runs[0].jobs:,}",
            f"{each.median('until_stored'):,.0f}",
            spread(each.values("until_stored")),
            f"{each.median('until_published'):,.0f}",
        )
        for each in series
    ]
    title = "Enqueue: the clock runs until the last call returns, when every job is committed."
    return table(title, ("System", "Setting", "Jobs", "Jobs/s", "Range", "With events out"), rows)
