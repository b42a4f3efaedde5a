"""`python -m tests.benchmarks`: figures go to standard output, and progress to standard error."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import chain, product, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import click
import uvloop

from jobyard_cli.dev.postgres import LocalPostgres
from tests.benchmarks import report
from tests.benchmarks.contender import Contender
from tests.benchmarks.dashboards import dashboards_report, watched
from tests.benchmarks.drain import measure_drain
from tests.benchmarks.fan_out import fan_out_report, measure_fan_out
from tests.benchmarks.forecasts import WORKLOADS, forecasts_report, measure_forecasts
from tests.benchmarks.held import held_report, measure_held
from tests.benchmarks.idle import measure_idle
from tests.benchmarks.jobyard_side import jobyard
from tests.benchmarks.lanes import in_lanes, lanes_report
from tests.benchmarks.latency import measure_latency
from tests.benchmarks.machine import describe_machine
from tests.benchmarks.pages import large_installation, measure_pages, pages_report
from tests.benchmarks.pgqueuer_side import pgqueuer
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.subscribing import LIFE, measure_subscribing
from tests.benchmarks.tasks import measure_tasks, tasks_report

Case = TypeVar("Case")
Figure = TypeVar("Figure")

USUAL = ("drain", "latency", "idle")
ON_REQUEST = ("subscribe", "tasks", "lanes", "held", "fan-out", "pages", "dashboards", "forecasts")
SYSTEMS = ("jobyard", "pgqueuer")
COUNT = click.IntRange(min=1)


@dataclass(frozen=True)
class Plan:
    only: Sequence[str]
    system: Sequence[str]
    jobs: int
    latency_jobs: int
    repeats: int
    slots: Sequence[int]
    batch_size: Sequence[int]
    idle_seconds: int
    tasks: int
    lanes: int
    held_jobs: int
    rows: int

    def alternated(self, ours: list[Contender], theirs: list[Contender]) -> list[Contender]:
        turns = chain.from_iterable(zip_longest(ours, theirs))
        return [each for each in turns if each and each.system.lower() in self.system]


async def repeated(
    cases: Sequence[Case], repeats: int, measure: Callable[[Case], Awaitable[Figure]]
) -> dict[Case, list[Figure]]:
    """Round after round of every case, so that a slow spell of the machine falls on all alike."""
    figures: dict[Case, list[Figure]] = {case: [] for case in cases}
    for round_, case in product(range(1, repeats + 1), cases):
        figures[case].append(await measure(case))
        click.echo(f"  round {round_} of {repeats}, {case}: {figures[case][-1]}", err=True)
    return figures


async def reports(plan: Plan, url: str) -> AsyncIterator[str]:
    if "drain" in plan.only:
        # PgQueuer drains faster on a pool, and starts a single job sooner on one connection.
        contenders = plan.alternated(
            [jobyard(slots) for slots in plan.slots], [pgqueuer(size, "pool") for size in plan.batch_size]
        )
        drains = await repeated(contenders, plan.repeats, lambda each: measure_drain(each, url, plan.jobs))
        yield report.drain_report(drains)
    if "latency" in plan.only:
        jobs = plan.latency_jobs
        contenders = plan.alternated([jobyard(8)], [pgqueuer(10, "connection")])
        latencies = await repeated(contenders, plan.repeats, lambda each: measure_latency(each, url, jobs))
        yield report.latency_report(latencies, jobs)
    if "idle" in plan.only and "jobyard" in plan.system:
        yield report.idle_report(await measure_idle(jobyard(8), url, plan.idle_seconds), plan.idle_seconds)
    if "subscribe" in plan.only:
        cases = list(product((1, 100), (LIFE, ("completed",))))
        rates = await repeated(cases, plan.repeats, lambda case: measure_subscribing(5000, *case))
        yield report.subscribing_report(rates)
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
    if "dashboards" in plan.only:
        pair = [jobyard(2000), watched(2000, 50)]
        yield dashboards_report(
            await repeated(pair, plan.repeats, lambda each: measure_drain(each, url, plan.jobs))
        )
    if "forecasts" in plan.only:
        yield forecasts_report({name: await measure_forecasts(url, make) for name, make in WORKLOADS.items()})


async def run(plan: Plan, url: str) -> None:
    async for text in reports(plan, url):
        click.echo(f"\n{text}")


@click.command(context_settings={"show_default": True})
@click.option("--only", type=click.Choice([*USUAL, *ON_REQUEST]), multiple=True, default=USUAL)
@click.option("--system", type=click.Choice(SYSTEMS), multiple=True, default=SYSTEMS)
@click.option(
    "--jobs", type=COUNT, default=100_000, help="The backlog; at most 1,000 for each of Jobyard's slots."
)
@click.option("--latency-jobs", type=click.IntRange(min=2), default=200, help="Jobs timed one by one.")
@click.option("--repeats", type=COUNT, default=3, help="Runs behind each median.")
@click.option("--slots", type=COUNT, multiple=True, default=(8, 100, 2000, 4000), help="Jobyard's, to drain.")
@click.option("--batch-size", type=COUNT, multiple=True, default=(100, 1000, 2000, 5000), help="PgQueuer's.")
@click.option("--idle-seconds", type=COUNT, default=20, help="Also how long due tasks are watched.")
@click.option("--tasks", type=click.IntRange(min=200), default=10_000, help="1% come due each second.")
@click.option("--lanes", type=COUNT, default=1000, help="Lanes to drain, and the slots to do it with.")
@click.option("--held-jobs", type=COUNT, default=1_000_000, help="Jobs that stand in the way of a claim.")
@click.option("--rows", type=COUNT, default=1_000_000, help="Rows of the file to fan out.")
def main(**options: Any) -> None:
    """Measures Jobyard beside PgQueuer, on one PostgreSQL of its own. Repeat an option to give it a list."""
    plan = Plan(**options)
    click.echo(
        f"{describe_machine()}\nRuns alternate between the systems; figures are medians of {plan.repeats}."
    )
    with TemporaryDirectory(prefix="jobyard-bench-") as folder, LocalPostgres(Path(folder)) as postgres:
        try:
            uvloop.run(run(plan, postgres.url))
        except BrokenRun as error:
            raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
