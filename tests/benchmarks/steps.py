"""How many steps a second many flows store, and how long one flow takes for each of its steps."""

import statistics
from dataclasses import dataclass
from itertools import pairwise

from tests.benchmarks.contender import Contender
from tests.benchmarks.dbos_side import dbos
from tests.benchmarks.drain import Drain, drain, measure_drain
from tests.benchmarks.jobyard_app import app, in_steps
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.plan import Plan
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import spread, table
from tests.benchmarks.results import Result, Side, at_least, at_most, rates
from tests.benchmarks.rounds import Series
from tests.benchmarks.row import Row
from tests.benchmarks.site import Site

STEPS = 10


@dataclass(frozen=True)
class StepTime:
    """In seconds, from the start of one step to the start of the next."""

    p50: float
    p99: float

    def __str__(self) -> str:
        return f"p50 {self.p50 * 1000:.2f} ms, p99 {self.p99 * 1000:.2f} ms"


class _InSteps(Jobyard):
    """What the measurements count as jobs are steps here."""

    def __init__(self, site: Site, slots: int, steps: int) -> None:
        super().__init__(site, slots, job_type=in_steps)
        self._steps = steps

    async def enqueue_many(self, jobs: int) -> None:
        await app.enqueue_many(in_steps.prepare(first, self._steps) for first in range(0, jobs, self._steps))

    async def verify(self, started: set[int]) -> None:
        stored = await self.site.database.fetchval("SELECT count(value) FROM jobyard.calls")
        flows = len(await self.ids("completed"))
        if not stored == flows * self._steps == len(started):
            raise BrokenRun(
                f"Jobyard stored {stored:,} results of {flows:,} flows for {len(started):,} started steps"
            )
        await self.verify_events(flows, "queued", "started", "completed")


def _jobyard(slots: int, steps: int) -> Contender:
    return Contender("Jobyard", f"{slots:,} slots", lambda site: _InSteps(site, slots, steps).running())


async def _many_flows(plan: Plan, url: str) -> list[Series[Drain]]:
    peers = [dbos(STEPS, threads) for threads in plan.threads] + [dbos(STEPS, max(plan.threads), "async")]
    return await plan.side_by_side(
        [_jobyard(plan.flows, STEPS)], peers, lambda each: measure_drain(each, url, plan.flows * STEPS)
    )


def _many_flows_report(series: list[Series[Drain]]) -> str:
    rows = [
        (
            each.system,
            each.setting,
            f"{each.runs[0].jobs // STEPS:,}",
            f"{each.median('until_published'):,.0f}",
            spread(each.values("until_published")),
        )
        for each in series
    ]
    title = (
        f"Steps: flows of {STEPS} steps that do nothing, one worker. The clock runs from the first step\n"
        "until every flow's outcome is recorded and, for Jobyard, every event is published."
    )
    return table(title, ("System", "Setting", "Flows", "Steps/s", "Range"), rows)


def _many_flows_results(series: list[Series[Drain]]) -> list[Result]:
    work = f"Many flows of {STEPS} steps"
    return [rates(work, series, "until_published", "DBOS", at_least(5), "steps/s")]


async def _one_flow(plan: Plan, url: str) -> list[Series[StepTime]]:
    steps = plan.timed_steps

    async def measure(contender: Contender) -> StepTime:
        async with contender.installed(url, steps) as (site, system):
            await system.enqueue_many(steps)
            await drain(site, system, steps)
            gaps = [later - earlier for earlier, later in pairwise(sorted(site.starts.by_job().values()))]
        percentiles = statistics.quantiles(gaps, n=100, method="inclusive")
        return StepTime(percentiles[49], percentiles[98])

    peers = [dbos(steps, 0), dbos(steps, 1), dbos(steps, 1, "async")]
    return await plan.side_by_side([_jobyard(8, steps)], peers, measure)


def _one_flow_report(series: list[Series[StepTime]]) -> str:
    rows = [
        (each.system, each.setting, *(f"{each.median(field) * 1000:.2f}" for field in ("p50", "p99")))
        for each in series
    ]
    title = "Step time: one flow alone, from the start of one step until the start of the next."
    return table(title, ("System", "Setting", "p50 ms", "p99 ms"), rows)


def _one_flow_results(series: list[Series[StepTime]]) -> list[Result]:
    slowest_first = sorted(series, key=lambda each: -each.median("p50"))
    best = {
        each.system: Side(f"{each.system}, {each.setting}", each.median("p50") * 1000)
        for each in slowest_first
    }
    return [Result("One flow's time for a step", "ms", best.get("Jobyard"), best.get("DBOS"), at_most(1.5))]


STEP_ROWS = (
    Row("steps", list[Series[Drain]], _many_flows, _many_flows_report, _many_flows_results),
    Row("step-time", list[Series[StepTime]], _one_flow, _one_flow_report, _one_flow_results),
)
