"""The measurements that run only when `--only` names them, and are not part of the summary."""

from collections.abc import AsyncIterator
from itertools import product

from tests.benchmarks.by_sql import by_sql_report
from tests.benchmarks.dashboards import dashboards_report, watched
from tests.benchmarks.drain import measure_drain
from tests.benchmarks.fan_out import fan_out_report, measure_fan_out
from tests.benchmarks.forecasts import WORKLOADS, forecasts_report, measure_forecasts
from tests.benchmarks.held import held_report, measure_held
from tests.benchmarks.idle import idle_report, measure_idle
from tests.benchmarks.jobyard_side import jobyard
from tests.benchmarks.lanes import in_lanes, lanes_report
from tests.benchmarks.many_types import JOBS, TYPES, many_types_report, of_types
from tests.benchmarks.pages import large_installation, measure_pages, pages_report
from tests.benchmarks.plan import Plan
from tests.benchmarks.rounds import repeated
from tests.benchmarks.subscribing import measure_subscribing, subscribing_report
from tests.benchmarks.takeover import measure_takeovers, takeover_report
from tests.benchmarks.tasks import measure_tasks, tasks_report
from tests.benchmarks.waiting_pages import SHAPES, measure_waiting_pages, waiting_pages_report

ON_REQUEST = (
    "by-sql",
    "idle",
    "types",
    "takeover",
    "subscribe",
    "tasks",
    "lanes",
    "held",
    "fan-out",
    "pages",
    "waiting-pages",
    "dashboards",
    "forecasts",
)


async def requested_reports(plan: Plan, url: str) -> AsyncIterator[str]:
    if "by-sql" in plan.only:
        yield await by_sql_report(url, plan.single_jobs, plan.latency_jobs, plan.repeats)
    if "idle" in plan.only:
        for apps in (1, 200):
            yield idle_report(await measure_idle(url, plan.idle_seconds, apps), plan.idle_seconds, apps)
    if "types" in plan.only:
        pair = [of_types(1), of_types(TYPES)]
        yield many_types_report(
            await repeated(pair, plan.repeats, lambda each: measure_drain(each, url, JOBS))
        )
    if "takeover" in plan.only:
        yield takeover_report(await measure_takeovers(url, plan.repeats))
    if "subscribe" in plan.only:
        yield subscribing_report(await measure_subscribing(url, plan.jobs))
    if "tasks" in plan.only:
        yield tasks_report(await measure_tasks(url, plan.tasks, plan.idle_seconds))
    if "lanes" in plan.only:
        pair = [jobyard(plan.lanes), in_lanes(plan.lanes)]
        drains = await repeated(pair, plan.repeats, lambda each: measure_drain(each, url, plan.jobs))
        yield lanes_report(drains)
    if "held" in plan.only:
        yield held_report(await measure_held(url, plan.held_jobs, plan.latency_jobs), plan.held_jobs)
    if "fan-out" in plan.only:
        yield fan_out_report(await measure_fan_out(url, plan.rows))
    if "pages" in plan.only:
        async with large_installation(url, 10 * plan.jobs, plan.jobs) as system:
            yield pages_report(await measure_pages(system), 10 * plan.jobs, plan.jobs)
    if "waiting-pages" in plan.only:
        shapes = {
            name: await measure_waiting_pages(url, each, plan.held_jobs) for name, each in SHAPES.items()
        }
        yield waiting_pages_report(shapes, plan.held_jobs)
    if "dashboards" in plan.only:
        pair = [jobyard(2000), watched(2000, 50)]
        yield dashboards_report(
            await repeated(pair, plan.repeats, lambda each: measure_drain(each, url, plan.jobs))
        )
    if "forecasts" in plan.only:
        waits = {name: list[tuple[float, float]]() for name in WORKLOADS}
        for seed, name in product(range(1, plan.repeats + 1), WORKLOADS):
            waits[name] += await measure_forecasts(url, WORKLOADS[name], seed)
        yield forecasts_report(waits)
