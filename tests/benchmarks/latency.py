"""How long an idle system takes from the call to `enqueue` to the handler's start."""

import asyncio
import statistics
import time
from dataclasses import dataclass

from tests.benchmarks.contender import Contender
from tests.benchmarks.report import table
from tests.benchmarks.rounds import Series
from tests.benchmarks.usage import CpuMeter, describe_cpu

WARM_UP_JOBS = 20
GAP_SECONDS = 0.02


@dataclass(frozen=True)
class Latency:
    """In seconds."""

    p50: float
    p99: float
    cpu: dict[str, float]
    """Per job, with what the processes spend idling between two jobs."""

    def __str__(self) -> str:
        return f"p50 {self.p50 * 1000:.2f} ms, p99 {self.p99 * 1000:.2f} ms{describe_cpu(self.cpu)}"


async def measure_latency(contender: Contender, server_url: str, jobs: int) -> Latency:
    async with contender.installed(server_url, WARM_UP_JOBS + jobs) as (site, system):
        until = system.processes.until
        await system.start_worker()
        for _ in range(WARM_UP_JOBS):
            await system.enqueue()
            await asyncio.sleep(GAP_SECONDS)
        await until("the warm-up's outcomes", system.outcomes_recorded)

        meter = CpuMeter(system.metered())
        called: dict[int, float] = {}
        for _ in range(jobs):
            await asyncio.sleep(GAP_SECONDS)
            now = time.monotonic()
            called[await system.enqueue()] = now

        await until("every handler to start", site.starts.complete)
        await until("every outcome", system.outcomes_recorded)
        await until("every event", system.events_published)
        cpu = meter.per_job(jobs, "client") if system.metered() else {}
        starts = site.starts.by_job()
        await system.verify(set(starts))
    waits = [starts[job_id] - at for job_id, at in called.items()]
    percentiles = statistics.quantiles(waits, n=100, method="inclusive")
    return Latency(percentiles[49], percentiles[98], cpu)


def latency_report(series: list[Series[Latency]]) -> str:
    rows = [
        (each.system, each.setting, f"{each.median('p50') * 1000:.2f}", f"{each.median('p99') * 1000:.2f}")
        for each in series
    ]
    title = "Start latency: one job at a time, from the call to enqueue until the handler starts."
    return table(title, ("System", "Setting", "p50 ms", "p99 ms"), rows)
