"""The totals, averages and failures that a turn adds to."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from jobyard.messages.fields import State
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
        self._waits: defaultdict[tuple[str | None, bool], list[float]] = defaultdict(list)
        self._ends: defaultdict[tuple[str | None, bool], list[State]] = defaultdict(list)

    def note_start(self, job: Job, waited: float) -> None:
        self.queue_seconds[_average_key(job)].append(waited)
        self._waits[job.tenant, job.system].append(waited)

    def note_run(self, job: Job, seconds: float) -> None:
        self.run_seconds[_average_key(job)].append(seconds)

    def note_end(self, job: Job) -> None:
        self._ends[job.tenant, job.system].append(job.phase.state)

    def totals(self) -> list[Totals]:
        rows: dict[tuple[str, bool], Totals] = {}
        for tenant, system in {*self._waits, *self._ends}:
            waits, ends = self._waits[tenant, system], self._ends[tenant, system]
            for name in {"", tenant or ""}:
                row = rows.setdefault((name, system), Totals(name, system))
                row.started += len(waits)
                row.queue_seconds += sum(waits)
                row.completed += ends.count("completed")
                row.failed += ends.count("failed") + ends.count("timed_out")
                row.canceled += ends.count("canceled")
        return list(rows.values())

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
