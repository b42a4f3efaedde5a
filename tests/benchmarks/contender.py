"""What the measurements need from a job system."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from tests.benchmarks.processes import Processes
from tests.benchmarks.site import Site, fresh_site


class Installation(Protocol):
    """Every system can be drained. Only Jobyard and PgQueuer take part in the other measurements."""

    processes: Processes

    async def enqueue_many(self, jobs: int) -> None: ...

    async def enqueue(self) -> int:
        """Enqueues one job from this process, and returns its id."""
        raise NotImplementedError

    async def enqueue_sleeps(self, milliseconds: Sequence[int]) -> None:
        """One job for each, which notes its time in the handler as its span."""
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


class Soaked(Installation, Protocol):
    """What a soak needs besides."""

    async def enqueue_arrivals(self, jobs: int, due: float) -> None:
        """Each job notes its wait since `due` as its span."""

    async def start_retention(self, seconds: float, every: float) -> None: ...

    async def limit_stream_to_its_size(self) -> int:
        """From now on each event pushes an old one out. Returns the bytes, if the system has a stream."""
        return 0

    async def finished_jobs_kept(self) -> int: ...

    async def verify_totals(self, jobs: int) -> None:
        """Raises `BrokenRun` unless exactly so many jobs were recorded as done, counting deleted ones."""


@dataclass(frozen=True)
class Contender:
    """A job system with one choice of settings."""

    system: str
    setting: str
    install: Callable[[Site], AbstractAsyncContextManager[Installation]]
    largest_backlog: int | None = None
    """Keeps a slow setting from taking most of the benchmark's time."""
    is_distant: bool = False

    def distant(self) -> "Contender":
        return self if self.is_distant else replace(self, setting=f"{self.setting}, distant", is_distant=True)

    @asynccontextmanager
    async def installed(self, server_url: str, jobs: int) -> AsyncIterator[tuple[Site, Installation]]:
        async with (
            fresh_site(server_url, jobs, is_distant=self.is_distant) as site,
            self.install(site) as system,
        ):
            yield site, system

    def __str__(self) -> str:
        return f"{self.system} ({self.setting})"
