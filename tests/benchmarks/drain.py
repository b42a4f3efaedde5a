"""How fast one worker empties a backlog of jobs that do nothing."""

from dataclasses import dataclass

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.report import spread, table
from tests.benchmarks.rounds import Series
from tests.benchmarks.site import Site
from tests.benchmarks.usage import CpuMeter, describe_cpu


@dataclass(frozen=True)
class Drain:
    """Jobs a second, from the first handler's start."""

    jobs: int
    until_recorded: float
    until_published: float
    cpu: dict[str, float]

    def __str__(self) -> str:
        return f"{self.until_published:,.0f} jobs/s{describe_cpu(self.cpu)}"


async def measure_drain(contender: Contender, server_url: str, jobs: int) -> Drain:
    jobs = min(jobs, contender.largest_backlog or jobs)
    async with contender.installed(server_url, jobs) as (site, system):
        await system.enqueue_many(jobs)
        await system.processes.until("the backlog's events", system.events_published)
        return await drain(site, system, jobs)


async def drain(site: Site, system: Installation, jobs: int) -> Drain:
    until = system.processes.until
    await site.settle()
    await system.start_worker()
    # From here, to leave out what the worker spends on starting up.
    meter = CpuMeter(system.metered())
    # The database is polled only at the very end, so that watching takes nothing from the run.
    await until("every handler to start", site.starts.complete)
    recorded = await until("every outcome", system.outcomes_recorded)
    published = await until("every event", system.events_published)

    starts = site.starts.by_job()
    cpu = meter.per_job_since(starts.values())
    await system.verify(set(starts))
    began = min(starts.values())
    return Drain(jobs, jobs / (recorded - began), jobs / (published - began), cpu)


def drain_report(series: list[Series[Drain]]) -> str:
    rows = [
        (
            each.system,
            each.setting,
            f"{each.runs[0].jobs:,}",
            f"{each.median('until_published'):,.0f}",
            spread(each.values("until_published")),
            f"{each.median('until_recorded'):,.0f}",
        )
        for each in series
    ]
    title = (
        "Drain: jobs that do nothing, one worker. The clock runs from the first start\n"
        "until every outcome is recorded and, for Jobyard, every event is published."
    )
    return table(title, ("System", "Setting", "Jobs", "Jobs/s", "Range", "Outcomes only"), rows)
