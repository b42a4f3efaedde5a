"""The totals, averages and failures that a turn adds to."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from jobyard_scheduler.jobs.job import Job

# Each value weighs a fifth less than the next, so earlier ones vanish in the rounding.
_VALUES_THAT_COUNT = 100

Step = tuple[float, float, float]
"""An average after some values: if there was none, and else as `old * factor + addend`."""


class Totals(Struct, gc=False):
    """A row of the totals. An empty tenant stands for all jobs."""

    tenant: str
    system: bool
    started: int = 0
    queue_seconds: float = 0
    completed: int = 0
    failed: int = 0
    canceled: int = 0


class AverageSteps(NamedTuple):
    name: str
    queue: Step | None
    run: Step | None


class Failure(NamedTuple):
    """A row of `jobyard.new_failures`. It is sorted into its error group later, outside any turn."""

    job_id: int
    sequence: int
    type: str
    tenant: str | None
    system: bool
    ending: str | None
    server_id: str | None
    release: str | None
    """In case the table of servers does not have that one's."""


class Figures:
    def __init__(self) -> None:
        self.queue_seconds: defaultdict[str, list[float]] = defaultdict(list)
        self.run_seconds: defaultdict[str, list[float]] = defaultdict(list)
        """Both by the name of the average."""
        self.failures: dict[int, Failure] = {}
        """By job, so that one which is lost and therefore fails counts once."""
        self.events_left_out: list[tuple[str, str, str]] = []
        self._totals: dict[tuple[str | None, bool], Totals] = {}

    def note_start(self, job: Job, waited: float) -> None:
        self.queue_seconds[_average_key(job)].append(waited)
        row = self._totals_of(job)
        row.started += 1
        row.queue_seconds += waited

    def note_run(self, job: Job, seconds: float) -> None:
        self.run_seconds[_average_key(job)].append(seconds)

    def note_end(self, job: Job) -> None:
        row, state = self._totals_of(job), job.phase.state
        if state == "completed":
            row.completed += 1
        elif state == "canceled":
            row.canceled += 1
        elif state in ("failed", "timed_out"):
            row.failed += 1

    def totals(self) -> list[Totals]:
        """A row for each tenant, and their sums."""
        rows = [row for row in self._totals.values() if row.tenant]
        for system in (False, True):
            if parts := [astuple(row)[2:] for row in self._totals.values() if row.system == system]:
                rows.append(Totals("", system, *map(sum, zip(*parts, strict=True))))
        return rows

    def _totals_of(self, job: Job) -> Totals:
        if (row := self._totals.get(key := (job.tenant, job.system))) is None:
            row = self._totals[key] = Totals(job.tenant or "", job.system)
        return row

    def averages(self) -> list[AverageSteps]:
        return [
            AverageSteps(name, _step(self.queue_seconds[name]), _step(self.run_seconds[name]))
            for name in {*self.queue_seconds, *self.run_seconds}
        ]


def _average_key(job: Job) -> str:
    return f"#{job.task_id}" if job.task_id else job.type


def _step(values: list[float]) -> Step | None:
    if not values:
        return None
    recent = values[-_VALUES_THAT_COUNT:]
    factor, addend = 0.8 ** len(recent), 0.0
    for value in recent:
        addend = (addend * 4 + value) / 5
    return recent[0] * factor + addend, factor, addend
