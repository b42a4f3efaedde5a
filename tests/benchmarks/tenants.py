"""The scheduler's CPU time for a job when jobs are spread over very many tenants or limit keys, and over ten.

No limit holds a job back. If it did, ten tenants would get small turns, which cost more for each job.
"""

from dataclasses import dataclass
from itertools import product

from tests.benchmarks import tenants_app
from tests.benchmarks.drain import drain
from tests.benchmarks.enqueue import enqueue
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.plan import Plan
from tests.benchmarks.report import spread, table
from tests.benchmarks.results import Result, Side, at_most
from tests.benchmarks.rounds import Series, repeated
from tests.benchmarks.site import Site, fresh_site

FEW = 10


@dataclass(frozen=True)
class JobCost:
    """In µs of CPU, from a job's enqueue in a batch to its last event."""

    scheduler: float
    postgres: float

    def __str__(self) -> str:
        return f"µs of CPU per job: scheduler {self.scheduler:,.1f}, PostgreSQL {self.postgres:,.1f}"


class _Spread(Jobyard):
    def __init__(self, site: Site, slots: int, count: int, kind: str) -> None:
        self._count, self._by_tenant = count, kind == "tenants"
        job_type = tenants_app.for_tenant if self._by_tenant else tenants_app.for_host
        super().__init__(site, slots, f"{tenants_app.__name__}:app", job_type)

    async def enqueue_many(self, jobs: int) -> None:
        names = (f"name-{number % self._count:06}" for number in range(jobs))
        await tenants_app.app.enqueue_many(
            self._type.options(tenant=name if self._by_tenant else None).prepare(host=name) for name in names
        )
        await tenants_app.app.close()


async def measure_tenants(plan: Plan, url: str) -> list[Series[JobCost]]:
    """As many tenants or keys as jobs, and then ten."""
    kinds = product(("tenants", "limit keys"), (plan.jobs, FEW))
    cases = {f"{count:,} {kind}": (count, kind) for kind, count in kinds}

    async def measure(case: str) -> JobCost:
        async with (
            fresh_site(url, plan.jobs) as site,
            _Spread(site, plan.slots[0], *cases[case]).running() as system,
        ):
            phases = await enqueue(system, plan.jobs, singly=False), await drain(site, system, plan.jobs)
        return JobCost(
            *(sum(each.cpu[name] for each in phases) * 1e6 for name in ("scheduler", "PostgreSQL"))
        )

    runs = await repeated(list(cases), plan.repeats, measure)
    return [Series("Jobyard", case, each) for case, each in runs.items()]


def tenants_report(series: list[Series[JobCost]]) -> str:
    rows = [
        (
            each.setting,
            f"{each.median('scheduler'):,.0f}",
            spread(each.values("scheduler")),
            f"{each.median('postgres'):,.0f}",
        )
        for each in series
    ]
    title = "Tenants: µs of CPU to enqueue and drain a job, under a rate and a concurrency limit for each."
    return table(title, ("Spread over", "Scheduler", "Range", "PostgreSQL"), rows)


def tenants_results(series: list[Series[JobCost]]) -> list[Result]:
    sides = [Side(each.setting, each.median("scheduler")) for each in series]
    return [
        Result(f"A job's cost to the scheduler, {many.name}", "µs", many, few, at_most(1.5))
        for many, few in zip(sides[::2], sides[1::2], strict=True)
    ]
