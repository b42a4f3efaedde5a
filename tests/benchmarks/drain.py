"""How fast one worker process empties a backlog of jobs that do nothing."""

from dataclasses import dataclass

from tests.benchmarks.contender import Contender
from tests.benchmarks.site import fresh_site


@dataclass(frozen=True)
class Drain:
    """Jobs a second, from the first handler's start."""

    jobs: int
    until_recorded: float
    until_published: float

    def __str__(self) -> str:
        return f"{self.until_published:,.0f} jobs/s"


async def measure_drain(contender: Contender, server_url: str, jobs: int) -> Drain:
    jobs = min(jobs, contender.largest_backlog or jobs)
    async with fresh_site(server_url, jobs) as site, contender.install(site) as system:
        until = system.processes.until
        await system.enqueue_many(jobs)
        await until("the backlog's events", system.events_published)
        # Neither side should meet missing statistics, or pay for writing the backlog out.
        await site.database.execute("ANALYZE")
        await site.database.execute("CHECKPOINT")

        await system.start_worker()
        # The database is polled only at the very end, so that watching takes nothing from the run.
        await until("every handler to start", site.starts.complete)
        recorded = await until("every outcome", system.outcomes_recorded)
        published = await until("every event", system.events_published)

        starts = site.starts.by_job()
        await system.verify(set(starts))
    began = min(starts.values())
    return Drain(jobs, jobs / (recorded - began), jobs / (published - began))
