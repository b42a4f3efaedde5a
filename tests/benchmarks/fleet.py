"""How busy one scheduler keeps many executors."""

import asyncio
from dataclasses import dataclass

from jobyard.bus import Bus
from tests.benchmarks.jobyard_app import app
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table
from tests.benchmarks.rounds import Series
from tests.benchmarks.simulated import JOB_SECONDS, SimulatedExecutor
from tests.benchmarks.site import fresh_site
from tests.benchmarks.usage import CpuMeter, describe_cpu

WARM_UP_SECONDS = 1


@dataclass(frozen=True)
class Fleet:
    busy_share: float
    rate: float
    cpu: dict[str, float]

    def __str__(self) -> str:
        return f"{self.busy_share:.1%} busy, {self.rate:,.0f} jobs/s{describe_cpu(self.cpu)}"


async def measure_fleet(server_url: str, executors: int, slots: int, seconds: int) -> Fleet:
    # More than the slots could run in the time.
    jobs = executors * slots * (round((WARM_UP_SECONDS + seconds) / JOB_SECONDS) + 2)
    async with (
        fresh_site(server_url, 0) as site,
        Jobyard(site, slots=0).running() as system,
        # One connection for all, because they share the cores with the scheduler.
        Bus(system.nats_url, "benchmark") as bus,
    ):
        until = system.processes.until
        await system.enqueue_many(jobs)
        await until("the backlog's events", system.events_published)
        await site.settle()

        release = app.declaration().release
        fleet = [SimulatedExecutor(bus, app.name, release, slots) for _ in range(executors)]

        async def all_started() -> bool:
            return sum(len(executor.starts) for executor in fleet) >= jobs

        meter = CpuMeter(system.metered())
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(executor.run()) for executor in fleet]
            await until("every job to start", all_started)
            await until("every outcome", system.outcomes_recorded)
            for task in tasks:
                task.cancel()
        await until("every event", system.events_published)
        cpu = meter.per_job(jobs, "simulated executors")

        starts = [start for executor in fleet for start in executor.starts]
        if len(starts) != jobs:
            raise BrokenRun(f"{jobs:,} jobs started {len(starts):,} times")
        await system.verify({job_id for job_id, _ in starts})

    began = min(at for _, at in starts) + WARM_UP_SECONDS
    # A job counts for its 100 ms and no more, so a late timer does not pass for work.
    busy = sum(max(0, min(at + JOB_SECONDS, began + seconds) - max(at, began)) for _, at in starts)
    return Fleet(busy / (executors * slots * seconds), busy / JOB_SECONDS / seconds, cpu)


def fleet_report(series: Series[Fleet]) -> str:
    shares = series.values("busy_share")
    row = (
        series.setting,
        f"{series.median('busy_share'):.1%}",
        f"{min(shares):.1%} to {max(shares):.1%}",
        f"{series.median('rate'):,.0f}",
    )
    title = "Fleet: simulated executors with 100 ms jobs, and one scheduler."
    return table(title, ("Setting", "Slot time busy", "Range", "Jobs/s"), [row])
