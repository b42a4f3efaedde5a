"""What a job costs the scheduler when the backlog is of many types, priorities and tenants."""

from collections.abc import Mapping
from statistics import median

from jobyard import App
from tests.benchmarks.contender import Contender
from tests.benchmarks.drain import Drain
from tests.benchmarks.jobyard_app import nothing
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import Site

JOBS, TYPES, TENANTS, PRIORITIES = 12_000, 200, 997, (10, 50, 90)
MOST_RATIO = 1.5

app = App("bench")
types = [app.job(name=f"type-{number}")(nothing.handler) for number in range(TYPES)]


def of_types(count: int) -> Contender:
    setting = f"{count} types, {len(PRIORITIES)} priorities" if count > 1 else "one type and priority"
    return Contender("Jobyard", setting, lambda site: _OfTypes(site, count).running())


class _OfTypes(Jobyard):
    def __init__(self, site: Site, count: int) -> None:
        super().__init__(site, slots=8, target=f"{__name__}:app")
        self._types, self._priorities = types[:count], PRIORITIES[:count]

    async def enqueue_many(self, jobs: int) -> None:
        await app.enqueue_many(
            self._types[number % len(self._types)]
            .options(tenant=str(number % TENANTS), priority=self._priorities[number % len(self._priorities)])
            .prepare()
            for number in range(jobs)
        )
        await app.close()

    async def verify(self, started: set[int]) -> None:
        completed = await self.site.database.fetchval(
            "SELECT array(SELECT id FROM jobyard.jobs WHERE app = 'bench' AND state = 'completed')"
        )
        if sorted(completed) != sorted(started):
            raise BrokenRun(f"{len(completed):,} jobs completed, and {len(started):,} started")


def many_types_report(runs: Mapping[Contender, list[Drain]]) -> str:
    """The single type comes first in `runs`."""
    costs = {each: median(run.cpu["scheduler"] for run in drains) for each, drains in runs.items()}
    single, rows = next(iter(costs)), []
    for each, cost in costs.items():
        ratio, rate = cost / costs[single], median(run.until_published for run in runs[each])
        target = "" if each is single else f"at most {MOST_RATIO}: {verdict(ratio <= MOST_RATIO)}"
        rows.append((each.setting, f"{rate:,.0f}", f"{cost * 1e6:,.0f}", f"{ratio:.2f}", target))
    title = f"Many types: 8 slots drain {JOBS:,} jobs of {TENANTS} tenants."
    return table(title, ("Setting", "Jobs/s", "Scheduler's µs a job", "Ratio", "Target"), rows)
