"""`python -m tests.benchmarks`: figures go to standard output, and progress to standard error."""

import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import psutil
import uvloop

from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_server.runtime.process import collect_garbage_less_often
from tests.benchmarks.beside_peers import BESIDE_PEERS, DEFAULT_SLOTS
from tests.benchmarks.chart import chart
from tests.benchmarks.highest_rate import LEAST_RATE
from tests.benchmarks.machine import describe_machine
from tests.benchmarks.on_request import ON_REQUEST, requested_reports
from tests.benchmarks.plan import Plan
from tests.benchmarks.processes import ROOT, BrokenRun
from tests.benchmarks.row import Saved
from tests.benchmarks.summary import summary
from tests.benchmarks.under_strain import SOAK, UNDER_STRAIN

ROWS = (*BESIDE_PEERS, *UNDER_STRAIN)
USUAL = (*(row.name for row in ROWS), "summary")
SYSTEMS = ("jobyard", "pgqueuer", "procrastinate", "celery", "graphile", "dbos")
EVENTS = ("all", "failures")
COUNT, SEVERAL = click.IntRange(min=1), click.IntRange(min=2)
RATE = click.IntRange(min=LEAST_RATE)
PATH = click.Path(path_type=Path)


async def measure(plan: Plan, url: str) -> None:
    # This process makes the load for every system, and has them all imported. Its pauses are none of theirs.
    collect_garbage_less_often(100_000)
    machine = describe_machine()
    click.echo(f"{machine}\nRuns alternate between the systems; figures are medians of {plan.repeats}.")
    for row in ROWS if "jobyard" in plan.system else (*BESIDE_PEERS, SOAK):
        if row.name in plan.only:
            click.echo(f"\n{row.name}", err=True)
            began = time.monotonic()
            psutil.cpu_times_percent()
            figures = await row.measure(plan, url)
            stolen = getattr(psutil.cpu_times_percent(), "steal", 0)
            click.echo(
                f"  took {time.monotonic() - began:.0f} s; the host kept {stolen}% of the CPUs", err=True
            )
            if figures:
                row.save(plan.figures, Saved(datetime.now(UTC), machine, figures))
                click.echo(f"\n{row.report(figures)}")
    async for text in requested_reports(plan, url):
        click.echo(f"\n{text}")


def summarize(plan: Plan) -> None:
    saved = {row.name: found for row in ROWS if (found := row.load(plan.figures))}
    if not saved:
        raise click.ClickException(f"{plan.figures} holds no figures: measure a row first")
    results = [result for row in ROWS if row.name in saved for result in row.results(saved[row.name].figures)]
    click.echo(f"\n{summary(results, saved)}")
    path = plan.chart or plan.figures / "chart.svg"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(chart(results))
    click.echo(f"\nThe chart is in {path}", err=True)


@click.command(context_settings={"show_default": True})
@click.option("--only", type=click.Choice([*USUAL, *ON_REQUEST]), multiple=True, default=USUAL)
@click.option("--system", type=click.Choice(SYSTEMS), multiple=True, default=SYSTEMS)
@click.option("--figures", type=PATH, default=ROOT / "dist/bench", help="The folder for each row's JSON.")
@click.option("--chart", type=PATH, help="Where the summary's SVG goes, if not into that folder.")
@click.option("--repeats", type=COUNT, default=3, help="Runs behind each median. Soaks and cost run once.")
@click.option("--distant", is_flag=True, help="Makes the drains, enqueues and latency distant too.")
@click.option(
    "--events", type=click.Choice(EVENTS), multiple=True, default=EVENTS, help="Jobyard's, to drain."
)
@click.option(
    "--slot-seconds", type=COUNT, default=4, help="How long the jobs of slot-time would fill all slots."
)
@click.option("--jobs", type=COUNT, default=100_000, help="To drain, and to enqueue in batches.")
@click.option(
    "--slow-jobs",
    type=click.IntRange(min=10),
    default=20_000,
    help="Plain def jobs to drain. Celery always gets a quarter as many, and Procrastinate a tenth.",
)
@click.option("--single-jobs", type=COUNT, default=15_000, help="To enqueue singly.")
@click.option("--latency-jobs", type=SEVERAL, default=500, help="Jobs timed one by one.")
@click.option(
    "--slots",
    type=COUNT,
    multiple=True,
    default=(4000, 8000, DEFAULT_SLOTS),
    help="Jobyard's, to drain. The first is also for deep, the soaks, tenants and cost.",
)
@click.option(
    "--batch-size",
    type=COUNT,
    multiple=True,
    default=(1000, 2000),
    help="PgQueuer's, to drain. The first is also for its soak.",
)
@click.option(
    "--pool-size", type=COUNT, multiple=True, default=(10, 50), help="PgQueuer's, to enqueue singly."
)
@click.option("--depth", type=SEVERAL, default=2_000_000, help="Waiting jobs, and as many finished.")
@click.option("--depth-jobs", type=SEVERAL, default=20_000, help="The small backlog, and what both drain.")
@click.option(
    "--jobyard-rate", type=RATE, help="Jobs/s for its soak, in place of a search. Snapshot gets half."
)
@click.option("--pgqueuer-rate", type=RATE, help="Jobs/s for its soak, in place of a search.")
@click.option("--first-trial-rate", type=RATE, default=8000, help="Jobs/s at which a search begins.")
@click.option("--soak-minutes", type=SEVERAL, default=10)
@click.option("--snapshot-minutes", type=SEVERAL, default=5)
@click.option("--minute-seconds", type=COUNT, default=60, help="Shortens a soak's minutes, to try it out.")
@click.option("--executors", type=COUNT, default=200, help="Simulated ones.")
@click.option("--executor-slots", type=COUNT, default=4)
@click.option("--fleet-seconds", type=COUNT, default=4, help="How long their slots are watched.")
@click.option("--idle-seconds", type=COUNT, default=20, help="Also how long due tasks are watched.")
@click.option("--tasks", type=click.IntRange(min=200), default=10_000, help="1% come due each second.")
@click.option("--lanes", type=COUNT, default=1000, help="Lanes to drain, and the slots to do it with.")
@click.option("--held-jobs", type=COUNT, default=1_000_000, help="Jobs that stand in the way of a claim.")
@click.option("--rows", type=COUNT, default=1_000_000, help="Rows of the file to fan out.")
@click.option("--flows", type=COUNT, default=300, help="Of ten steps each, and the slots to run them with.")
@click.option(
    "--threads",
    type=click.IntRange(min=0),
    multiple=True,
    default=(0, 1, 2, 4),
    help="DBOS's, for those flows. 0 leaves it at all of its defaults.",
)
@click.option("--timed-steps", type=click.IntRange(3, 10_000), default=1000, help="Of one flow alone.")
@click.option("--sleeping-flows", type=click.IntRange(min=20), default=1_000_000)
@click.option("--children", type=click.IntRange(20, 1_000_000), default=1_000_000, help="Of one flow.")
def main(**options: Any) -> None:
    """Measures Jobyard beside its peers, on one PostgreSQL of its own. Repeat an option to give it a list.

    Each row's figures are saved as it ends. `--only summary` makes the table and the chart from them.
    """
    plan = Plan(**options)
    if set(plan.only) != {"summary"}:
        with TemporaryDirectory(prefix="jobyard-bench-") as folder, LocalPostgres(Path(folder)) as postgres:
            try:
                uvloop.run(measure(plan, postgres.url))
            except BrokenRun as error:
                raise click.ClickException(str(error)) from None
    if "summary" in plan.only:
        summarize(plan)


if __name__ == "__main__":
    main()
