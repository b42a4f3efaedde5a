"""The rows that measure only Jobyard, under strain. They use the first of `--slots`."""

import click

from tests.benchmarks.beside_peers import DRAIN
from tests.benchmarks.cost import Cost, cost_report, measure_cost
from tests.benchmarks.deep import Stretch, deep_report, measure_deep
from tests.benchmarks.fleet import Fleet, fleet_report, measure_fleet
from tests.benchmarks.plan import Plan
from tests.benchmarks.results import Result, Side, at_least
from tests.benchmarks.rounds import Series, fastest, repeated
from tests.benchmarks.row import Row
from tests.benchmarks.soak import Soak, measure_soak
from tests.benchmarks.soak_report import snapshot_results, soak_report, soak_results


async def _deep(plan: Plan, url: str) -> list[Series[Stretch]]:
    return await measure_deep(url, plan.depth, plan.depth_jobs, plan.slots[0], plan.repeats)


def _deep_results(series: list[Series[Stretch]]) -> list[Result]:
    large, small = (Side(each.setting, each.median("rate")) for each in series)
    return [Result("Drain a large installation", "jobs/s", large, small, at_least(0.8))]


def _peak(plan: Plan) -> float:
    if plan.peak:
        return plan.peak
    drains = DRAIN.load(plan.figures)
    if best := drains and fastest(drains.figures, "Jobyard", "until_published"):
        return best.median("until_published")
    raise click.UsageError(
        "a soak runs at half of Jobyard's peak: measure `--only drain` first, or give --peak"
    )


async def _soak(plan: Plan, url: str) -> Soak:
    return await measure_soak(
        url, _peak(plan), plan.slots[0], plan.soak_minutes, plan.minute_seconds, old_snapshot=False
    )


async def _snapshot(plan: Plan, url: str) -> Soak:
    return await measure_soak(
        url, _peak(plan), plan.slots[0], plan.snapshot_minutes, plan.minute_seconds, old_snapshot=True
    )


async def _fleet(plan: Plan, url: str) -> Series[Fleet]:
    setting = f"{plan.executors} executors of {plan.executor_slots} slots"
    sizes = plan.executors, plan.executor_slots, plan.fleet_seconds
    runs = await repeated([setting], plan.repeats, lambda _: measure_fleet(url, *sizes))
    return Series("Jobyard", setting, runs[setting])


def _fleet_results(series: Series[Fleet]) -> list[Result]:
    busy, whole = Side("busy", series.median("busy_share") * 100), Side("all slot time", 100)
    return [Result(f"{series.setting}, 100 ms jobs", "%", busy, whole, at_least(0.9))]


async def _cost(plan: Plan, url: str) -> Cost:
    return await measure_cost(url, plan.jobs, plan.slots[0])


ALONE = (
    Row("deep", list[Series[Stretch]], _deep, deep_report, _deep_results),
    Row("soak", Soak, _soak, soak_report, soak_results),
    Row("snapshot", Soak, _snapshot, soak_report, snapshot_results),
    Row("fleet", Series[Fleet], _fleet, fleet_report, _fleet_results),
    Row("cost", Cost, _cost, cost_report, lambda _: []),
)
