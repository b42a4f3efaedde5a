"""Procrastinate as a contender. Like Jobyard, it keeps finished jobs and their events."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from procrastinate import App

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.procrastinate_worker import CONCURRENCY, make_app
from tests.benchmarks.site import Site


def procrastinate(largest_backlog: int) -> Contender:
    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        async with make_app(site.url, 1).open_async() as app:
            await app.schema_manager.apply_schema_async()
            with closing(Processes(site.folder, site.environment)) as processes:
                yield _Procrastinate(site, processes, app)

    return Contender("Procrastinate", f"concurrency {CONCURRENCY}", install, largest_backlog)


class _Procrastinate(Installation):
    def __init__(self, site: Site, processes: Processes, app: App) -> None:
        self.processes = processes
        self._site, self._app = site, app

    async def enqueue_many(self, jobs: int) -> None:
        await self._app.tasks["nothing"].batch_defer_async(*[{}] * jobs)

    async def start_worker(self) -> None:
        self.processes.start("worker", "tests.benchmarks.procrastinate_worker")

    async def outcomes_recorded(self) -> bool:
        return await self._site.is_empty("procrastinate_jobs WHERE status IN ('todo', 'doing')")

    async def verify(self, started: set[int]) -> None:
        rows = await self._site.database.fetch("SELECT id FROM procrastinate_jobs WHERE status = 'succeeded'")
        if {row["id"] for row in rows} != started:
            raise BrokenRun(
                f"Procrastinate recorded {len(rows):,} successes for {len(started):,} started jobs"
            )
