"""What to measure, and at which sizes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from tests.benchmarks.contender import Contender
from tests.benchmarks.rounds import Figure, Series, repeated


@dataclass(frozen=True)
class Plan:
    """The command's options."""

    only: Sequence[str]
    system: Sequence[str]
    figures: Path
    chart: Path | None
    repeats: int
    distant: bool
    events: Sequence[str]
    slot_seconds: int
    jobs: int
    slow_jobs: int
    single_jobs: int
    latency_jobs: int
    slots: Sequence[int]
    batch_size: Sequence[int]
    pool_size: Sequence[int]
    depth: int
    depth_jobs: int
    jobyard_rate: int | None
    pgqueuer_rate: int | None
    first_trial_rate: int
    soak_minutes: int
    snapshot_minutes: int
    minute_seconds: int
    executors: int
    executor_slots: int
    fleet_seconds: int
    idle_seconds: int
    tasks: int
    lanes: int
    held_jobs: int
    rows: int
    flows: int
    threads: Sequence[int]
    timed_steps: int
    sleeping_flows: int
    children: int

    async def side_by_side(
        self,
        ours: list[Contender],
        theirs: list[Contender],
        measure: Callable[[Contender], Awaitable[Figure]],
    ) -> list[Series[Figure]]:
        turns = chain.from_iterable(zip_longest(ours, theirs))
        chosen = [each for each in turns if each and each.system.split()[0].lower() in self.system]
        if self.distant:
            chosen = [each.distant() for each in chosen]
        runs = await repeated(chosen, self.repeats, measure)
        return [Series(each.system, each.setting, figures) for each, figures in runs.items()]
