"""DBOS as a contender. It is a library, so its one process talks to PostgreSQL by itself."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Literal

from jobyard.names import counted
from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site


def dbos(steps: int, threads: int, style: Literal["def", "async"] = "def") -> Contender:
    """For flows of so many steps. With 0 threads, it has all of its defaults."""

    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        with closing(Processes(site.folder, site.environment)) as processes:
            yield _Dbos(site, processes, steps, (str(threads), style))

    setting = f"{counted(threads, 'thread')}, no pings" if threads else "its defaults"
    return Contender("DBOS", f"{style}, {setting}", install)


class _Dbos(Installation):
    """What the measurements count as jobs are steps here."""

    def __init__(self, site: Site, processes: Processes, steps: int, settings: tuple[str, str]) -> None:
        self.processes = processes
        self._site, self._steps, self._settings, self._flows = site, steps, settings, 0

    async def enqueue_many(self, jobs: int) -> None:
        self._flows = jobs // self._steps

    async def start_worker(self) -> None:
        sizes = str(self._flows), str(self._steps)
        self.processes.start("worker", "tests.benchmarks.dbos_worker", *sizes, *self._settings)

    async def outcomes_recorded(self) -> bool:
        return await self._site.is_empty("dbos.workflow_status WHERE status <> 'SUCCESS'")

    async def verify(self, started: set[int]) -> None:
        stored = await self._site.database.fetchval("SELECT count(output) FROM dbos.operation_outputs")
        if stored != len(started):
            raise BrokenRun(f"DBOS stored {stored:,} results for {len(started):,} started steps")
