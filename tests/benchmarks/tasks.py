"""What many tasks in one app cost while none is due, and how promptly their runs are made."""

import asyncio
import statistics
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

import psutil

from tests.benchmarks.idle import SETTLE_SECONDS
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site
from tests.benchmarks.tasks_app import intervals
from tests.benchmarks.usage import cpu_seconds

APP = "tests.benchmarks.tasks_app:app"
FIRST_RUNS_SECONDS = 15
"""What the quiet spell allows for the first runs to end, and their events to go out."""
IDLE_SHARE = 0.05
CYCLE_SECONDS = 1


@dataclass(frozen=True)
class Tasks:
    tasks: int
    seconds: int
    idle_share: float
    busy_share: float
    delays: list[float]
    """Seconds from each run's time until it was made."""


async def measure_tasks(server_url: str, tasks: int, seconds: int) -> Tasks:
    quiet = FIRST_RUNS_SECONDS + seconds
    variables = {"BENCH_TASKS": str(tasks), "BENCH_QUIET_SECONDS": str(quiet)}
    async with fresh_site(server_url, 0) as site, Jobyard(site, 1000, APP).running(**variables) as system:
        ends = await _first_runs(system, tasks)
        await asyncio.sleep(SETTLE_SECONDS)
        idle_share = await _scheduler_share(system, seconds)
        if await site.database.fetchval("SELECT count(*) FROM jobyard.jobs WHERE app = 'bench'") != tasks:
            raise BrokenRun("runs were made while the app should have been idle: is the machine busy?")

        # The rate is even from the moment at which the quiet spell is over for every task.
        begin = max(ends.values()) + timedelta(seconds=quiet)
        await asyncio.sleep((begin - await site.database.fetchval("SELECT now()")).total_seconds())
        busy_share = await _scheduler_share(system, seconds)
        times = {task: ends[task] + every for task, every in intervals(tasks, quiet).items()}
        due = {task: at for task, at in times.items() if begin <= at < begin + timedelta(seconds=seconds)}
        return Tasks(tasks, seconds, idle_share, busy_share, await _delays(system, due))


async def _first_runs(system: Jobyard, tasks: int) -> dict[str, datetime]:
    """When each task's first run ended."""
    database, completed = (
        system.site.database,
        "FROM jobyard.jobs WHERE app = 'bench' AND state = 'completed'",
    )

    async def all_ran() -> bool:
        return await database.fetchval(f"SELECT count(*) {completed}") >= tasks

    await system.start_worker()
    await system.processes.until("every task's first run", all_ran)
    await system.processes.until("their events", system.events_published)
    return dict(await database.fetch(f"SELECT task, finished_at {completed}"))


async def _scheduler_share(system: Jobyard, seconds: float) -> float:
    scheduler = psutil.Process(system.processes.running["scheduler"].pid)
    spent, began = cpu_seconds(scheduler), time.monotonic()
    await asyncio.sleep(seconds)
    system.processes.check_alive()
    return (cpu_seconds(scheduler) - spent) / (time.monotonic() - began)


async def _delays(system: Jobyard, due: dict[str, datetime]) -> list[float]:
    """Waits until each task has completed a run for exactly the time that its interval gives."""
    delays: list[float] = []

    async def all_ran() -> bool:
        delays[:] = await system.site.database.fetchval(
            "SELECT array(SELECT extract(epoch FROM created_at - run_at)::float8 FROM jobyard.jobs"
            " JOIN unnest($1::text[], $2::timestamptz[]) due (task, run_at) USING (task, run_at)"
            " WHERE state = 'completed')",
            list(due),
            list(due.values()),
        )
        return len(delays) >= len(due)

    await system.processes.until("a run of every task that was due", all_ran)
    if len(delays) > len(due) or min(delays) < 0:
        raise BrokenRun("a run was made twice, or before its time")
    return delays


def tasks_report(run: Tasks) -> str:
    cuts = statistics.quantiles(run.delays, n=100, method="inclusive")
    busy = f"{len(run.delays) / run.seconds:.0f} due a second"
    rows = [
        (
            "Idle: scheduler, % of a core",
            f"{run.idle_share * 100:.2f}",
            f"under {IDLE_SHARE * 100:g}: {verdict(run.idle_share < IDLE_SHARE)}",
        ),
        (f"{busy}: scheduler, % of a core", f"{run.busy_share * 100:.2f}", ""),
        (f"{busy}: ms until the run is made, p50", f"{cuts[49] * 1000:.1f}", ""),
        (
            f"{busy}: ms until the run is made, p99",
            f"{cuts[98] * 1000:.1f}",
            f"at most {CYCLE_SECONDS * 1000:,}: {verdict(cuts[98] <= CYCLE_SECONDS)}",
        ),
    ]
    title = f"Tasks: {run.tasks:,} in one app, idle for {run.seconds} s, then coming due for as long."
    return table(title, ("Measurement", "Figure", "Target"), rows)
