"""How near expected starts come to the real ones. Each caller enqueues a job as soon as its last ends."""

import asyncio
import random
import time
from collections.abc import Callable
from datetime import datetime
from statistics import median
from typing import Any

from tests.benchmarks import busy_app
from tests.benchmarks.jobyard_side import Jobyard
from tests.benchmarks.report import table, verdict
from tests.benchmarks.site import fresh_site

SLOTS, MEAN_SECONDS, CALLERS = 8, 0.2, 200
WARM_UP_SECONDS, SECONDS, COOL_DOWN_SECONDS = 15, 20, 15
MOST_ERROR = 0.2

Maker = Callable[[random.Random], Any]


def _job(job_type: Any, dice: random.Random, mean: float = MEAN_SECONDS, **options: Any) -> Any:
    return job_type.options(**options).enqueue(seconds=dice.expovariate(1 / mean))


def _mixed(dice: random.Random) -> Any:
    kind, mean = dice.choice([(1, 0.05), (2, 0.15), (3, 0.4)])
    priority = "high" if dice.random() < 0.3 else "medium"
    return _job(busy_app.kinds[kind], dice, mean, priority=priority, tenant=dice.choice("aaabbc"))


WORKLOADS: dict[str, Maker] = {
    "One type": lambda dice: _job(busy_app.kinds[0], dice),
    "Three types, three tenants, two priorities": _mixed,
    "30 lanes": lambda dice: _job(busy_app.post, dice, key=str(dice.randrange(30))),
}


async def measure_forecasts(server_url: str, make: Maker, seed: int) -> list[tuple[float, float]]:
    """The expected and the real wait of jobs, from just after their enqueue."""
    dice, expected = random.Random(seed), {}
    async with (
        fresh_site(server_url, 0) as site,
        Jobyard(site, SLOTS, "tests.benchmarks.busy_app:app").running() as system,
    ):
        await system.start_worker()
        began = time.monotonic()

        async def caller() -> None:
            while (elapsed := time.monotonic() - began - WARM_UP_SECONDS) < SECONDS + COOL_DOWN_SECONDS:
                job = await make(dice)
                if 0 < elapsed < SECONDS and dice.random() < 0.3:
                    answer = await system.call("GET", f"/jobs/{job.id}/explain")
                    if answer["reason"]:
                        expected[job.id] = answer["expected_start"]
                await job.result()

        await asyncio.gather(*(caller() for _ in range(CALLERS)))
        await busy_app.app.close()
        await system.processes.until("every outcome", system.outcomes_recorded)
        rows = await site.database.fetch("SELECT * FROM jobyard.jobs WHERE id = ANY ($1)", list(expected))
    return [
        (
            (datetime.fromisoformat(start) - row["created_at"]).total_seconds() if start else float("inf"),
            (row["started_at"] - row["created_at"]).total_seconds(),
        )
        for row in rows
        for start in [expected[row["id"]]]
    ]


def forecasts_report(figures: dict[str, list[tuple[float, float]]]) -> str:
    rows = []
    for workload, waits in figures.items():
        errors = [abs(expected - real) / real for expected, real in waits]
        wait, error = median(real for _, real in waits), median(errors)
        long = median(each for each, (_, real) in zip(errors, waits, strict=True) if real > 1)
        rows.append(
            (
                workload,
                str(len(waits)),
                f"{wait:.1f}",
                f"{error:.0%}",
                f"{long:.0%}",
                verdict(error <= MOST_ERROR),
            )
        )
    title = f"Expected starts: {CALLERS} callers, {SLOTS} slots, exponential run times of {MEAN_SECONDS} s."
    return table(
        title, ("Workload", "Jobs", "Median wait s", "Median error", "Of waits over 1 s", "Target"), rows
    )
