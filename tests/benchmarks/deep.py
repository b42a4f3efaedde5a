"""The drain rate with millions of jobs waiting and finished, beside that of a small backlog.

The large backlog never empties, so on both sides the clock runs from start to start, over equally many jobs.
"""

from dataclasses import dataclass

from jobyard_server.database.statements import Statements
from tests.benchmarks.history import add_history
from tests.benchmarks.jobyard_app import app
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import spread, table
from tests.benchmarks.rounds import Series, repeated
from tests.benchmarks.site import fresh_site
from tests.benchmarks.usage import CpuMeter, describe_cpu

sql = Statements(__file__)


@dataclass(frozen=True)
class Stretch:
    jobs: int
    waiting: int
    """Before it."""
    rate: float
    cpu: dict[str, float]

    def __str__(self) -> str:
        return f"{self.rate:,.0f} jobs/s{describe_cpu(self.cpu)}"


async def measure_deep(
    server_url: str, depth: int, jobs: int, slots: int, repeats: int
) -> list[Series[Stretch]]:
    """The large installation comes first. It is loaded once, and the small one anew for each run."""
    large, small = f"{depth:,} waiting and as many finished", f"{jobs:,} waiting"
    async with fresh_site(server_url, jobs, "deep") as site, Jobyard(site, slots).running() as deep:
        await add_history(site.database, "bench", depth)
        # An executor takes a few more jobs before it stops, and the last run too must find the full depth.
        await _load(deep, depth + (repeats - 1) * (jobs + 5 * slots))

        async def measure(case: str) -> Stretch:
            if case == large:
                return await _stretch(deep, jobs)
            async with fresh_site(server_url, jobs) as own, Jobyard(own, slots).running() as shallow:
                await _load(shallow, jobs)
                return await _stretch(shallow, jobs)

        runs = await repeated([large, small], repeats, measure)
    return [Series("Jobyard", case, each) for case, each in runs.items()]


async def _load(system: Jobyard, jobs: int) -> None:
    """Copies one real job in the table. A scheduler that starts afterwards builds its board from there."""
    job = await system.enqueue()
    await system.processes.until("its event", system.events_published)
    system.processes.stop("scheduler")
    await sql.copy_waiting_job.rows(system.site.database, job=job, copies=jobs - 1)
    await system.site.database.execute("VACUUM ANALYZE")
    await system.serve("scheduler")
    # The client is shared with the next installation.
    await app.close()


async def _stretch(system: Jobyard, jobs: int) -> Stretch:
    site, until = system.site, system.processes.until

    # One side's vacuum must not run in the other's time.
    async def no_vacuum() -> bool:
        return await site.is_empty("pg_stat_activity WHERE backend_type = 'autovacuum worker'")

    waiting = await site.database.fetchval("SELECT count(*) FROM jobyard.live_jobs WHERE app = 'bench'")
    if waiting < jobs:
        raise BrokenRun(f"only {waiting:,} jobs are left for a run of {jobs:,}")
    await until("autovacuum to end", no_vacuum)
    await site.database.execute("CHECKPOINT")
    site.starts.forget()

    await system.start_worker()
    meter = CpuMeter(system.metered())
    await until("the handlers to start", site.starts.complete)
    starts = site.starts.by_job()
    cpu = meter.per_job_since(starts.values())
    system.processes.stop("executor")
    await until("every event", system.events_published)

    completed = set(await system.ids("completed"))
    if missing := starts.keys() - completed:
        raise BrokenRun(f"{len(missing):,} jobs started, and are not on record as completed")
    await system.verify_events(len(completed), "completed")
    return Stretch(jobs, waiting, (jobs - 1) / (max(starts.values()) - min(starts.values())), cpu)


def deep_report(series: list[Series[Stretch]]) -> str:
    rows = [
        (
            each.setting,
            spread(each.values("waiting")),
            f"{each.median('rate'):,.0f}",
            spread(each.values("rate")),
        )
        for each in series
    ]
    title = f"Depth: from the first start until {series[0].runs[0].jobs:,} jobs have started."
    return table(title, ("Installation", "Waiting at the start", "Jobs/s", "Range"), rows)
