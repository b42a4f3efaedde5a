"""The highest rate that a system holds: short trials find it, and a full run confirms it."""

import math
from collections.abc import Awaitable, Callable

import click

from tests.benchmarks.contender import Contender
from tests.benchmarks.plan import Plan
from tests.benchmarks.processes import BrokenRun
from tests.benchmarks.soak import Soak, measure_soak

LEAST_RATE = 50
PRECISION = 1.1
"""The search ends when a rate that failed is within this factor of one that passed."""
LONGEST_TRIAL_P50 = 0.2
"""In seconds. A system that is 2% too slow for a trial's rate gets past it."""
MARGIN = 0.85
"""A trial is too short to meet a checkpoint or a vacuum, so the full run gets this share of its rate."""
STEP_DOWN, MOST_FULL_RUNS = 0.75, 3


async def measure_highest_rate(contender: Contender, url: str, plan: Plan, given_rate: int | None) -> Soak:
    async def passes_trial(rate: int) -> bool:
        trial = await measure_soak(contender, url, rate, 1, plan.minute_seconds / 5)
        outcome = trial.fell_behind or f"p50 {trial.minutes[0].p50 * 1000:,.1f} ms"
        click.echo(f"  trial of {contender} at {trial.rate:,} jobs/s: {outcome}", err=True)
        return not trial.fell_behind and trial.minutes[0].p50 <= LONGEST_TRIAL_P50

    rate = given_rate or round(MARGIN * await search(passes_trial, plan.first_trial_rate))
    for _ in range(1 if given_rate else MOST_FULL_RUNS):
        soak = await measure_soak(contender, url, rate, plan.soak_minutes, plan.minute_seconds)
        click.echo(f"  {contender} at {soak.rate:,} jobs/s: {soak.fell_behind or 'kept up'}", err=True)
        if not soak.fell_behind:
            break
        rate = round(rate * STEP_DOWN)
    return soak


async def search(passes: Callable[[int], Awaitable[bool]], rate: int) -> int:
    """Doubles or halves the rate until one has passed and one has failed, and then closes in."""
    passed = failed = 0
    while True:
        if await passes(rate):
            passed = rate
        else:
            failed = rate
        if not failed:
            rate *= 2
        elif not passed:
            if (rate := rate // 2) < LEAST_RATE:
                raise BrokenRun(f"not even {failed:,} jobs/s passed a trial")
        elif failed > passed * PRECISION:
            rate = round(math.sqrt(passed * failed))
        else:
            return passed
