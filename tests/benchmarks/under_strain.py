"""The rows that put Jobyard under strain. They use the first of `--slots`."""

import click

from tests.benchmarks.cost import Cost, cost_report, measure_cost
from tests.benchmarks.deep import Stretch, deep_report, measure_deep
from tests.benchmarks.fleet import Fleet, fleet_report, measure_fleet
from tests.benchmarks.highest_rate import measure_highest_rate
from tests.benchmarks.jobyard_soak import soaked_jobyard
from tests.benchmarks.large_flows import LARGE_FLOWS
from tests.benchmarks.pgqueuer_side import pgqueuer
from tests.benchmarks.plan import Plan
from tests.benchmarks.results import Result, Side, at_least, at_least_percent
from tests.benchmarks.rounds import Series, repeated
from tests.benchmarks.row import Row
from tests.benchmarks.soak import Soak, measure_soak
from tests.benchmarks.soak_report import snapshot_results, soak_report, soak_results, soaks_report
from tests.benchmarks.tenants import JobCost, measure_tenants, tenants_report, tenants_results


async def _deep(plan: Plan, url: str) -> list[Series[Stretch]]:
    return await measure_deep(url, plan.depth, plan.depth_jobs, plan.slots[0], plan.repeats)


def _deep_results(series: list[Series[Stretch]]) -> list[Result]:
    large, small = (Side(each.setting, each.median("rate")) for each in series)
    return [Result("Drain a large installation", "jobs/s", large, small, at_least(0.8))]


async def _soak(plan: Plan, url: str) -> list[Soak]:
    contenders = {
        "jobyard": (soaked_jobyard(plan.slots[0]), plan.jobyard_rate),
        "pgqueuer": (pgqueuer(plan.batch_size[0], handler="arrival"), plan.pgqueuer_rate),
    }
    return [
        await measure_highest_rate(contender, url, plan, rate)
        for name, (contender, rate) in contenders.items()
        if name in plan.system
    ]


async def _snapshot(plan: Plan, url: str) -> Soak:
    sizes = _soak_rate(plan) // 2, plan.snapshot_minutes, plan.minute_seconds
    return await measure_soak(soaked_jobyard(plan.slots[0]), url, *sizes, old_snapshot=True)


def _soak_rate(plan: Plan) -> int:
    if plan.jobyard_rate:
        return plan.jobyard_rate
    saved = SOAK.load(plan.figures)
    for soak in saved.figures if saved else ():
        if soak.system == "Jobyard":
            return soak.rate
    raise click.UsageError(
        "`snapshot` runs at half of the soak's rate: measure `--only soak` first, or give --jobyard-rate"
    )


async def _fleet(plan: Plan, url: str) -> Series[Fleet]:
    setting = f"{plan.executors} executors of {plan.executor_slots} slots"
    sizes = plan.executors, plan.executor_slots, plan.fleet_seconds
    runs = await repeated([setting], plan.repeats, lambda _: measure_fleet(url, *sizes))
    return Series("Jobyard", setting, runs[setting])


def _fleet_results(series: Series[Fleet]) -> list[Result]:
    busy = Side("slot time busy", series.median("busy_share") * 100)
    return [Result(f"{series.setting}, 100 ms jobs", "%", busy, None, at_least_percent(95))]


async def _cost(plan: Plan, url: str) -> Cost:
    return await measure_cost(url, plan.jobs, plan.slots[0])


SOAK = Row("soak", list[Soak], _soak, soaks_report, soak_results)
UNDER_STRAIN = (
    Row("deep", list[Series[Stretch]], _deep, deep_report, _deep_results),
    Row("fleet", Series[Fleet], _fleet, fleet_report, _fleet_results),
    Row("tenants", list[Series[JobCost]], measure_tenants, tenants_report, tenants_results),
    *LARGE_FLOWS,
    Row("cost", Cost, _cost, cost_report, lambda _: []),
    SOAK,
    Row("snapshot", Soak, _snapshot, soak_report, snapshot_results),
)
