"""What the measurements need from a job system."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from tests.benchmarks.processes import Processes
from tests.benchmarks.site import Site


class Installation(Protocol):
    """Every system can be drained. Only Jobyard and PgQueuer have their enqueues timed."""

    processes: Processes

    async def enqueue_many(self, jobs: int) -> None: ...

    async def enqueue(self) -> int:
        """Enqueues one job from this process, and returns its id."""
        raise NotImplementedError

    async def verify_waiting(self, jobs: int) -> None:
        """Raises `BrokenRun` unless exactly so many jobs are stored."""
        raise NotImplementedError

    def metered(self) -> dict[str, int]:
        """The ids of the processes whose CPU time is reported."""
        return {}

    async def start_worker(self) -> None: ...

    async def outcomes_recorded(self) -> bool: ...

    async def events_published(self) -> bool:
        return True

    async def verify(self, started: set[int]) -> None:
        """Raises `BrokenRun` unless the jobs on record as done are exactly those that started."""


@dataclass(frozen=True)
class Contender:
    """A job system with one choice of settings."""

    system: str
    setting: str
    install: Callable[[Site], AbstractAsyncContextManager[Installation]]
    largest_backlog: int | None = None
    """Keeps a slow setting from taking most of the benchmark's time."""

    def __str__(self) -> str:
        return f"{self.system} ({self.setting})"
