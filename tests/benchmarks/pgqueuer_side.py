"""PgQueuer as a contender, on its default tables, which are all logged."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Literal

from pgqueuer import Queries

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site

Driver = Literal["pool", "connection"]


def pgqueuer(batch_size: int, driver: Driver) -> Contender:
    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        queries = Queries.from_asyncpg_connection(site.database)
        await queries.install()
        environment = {"BENCH_DATABASE_URL": site.url, **site.starts.environment}
        with closing(Processes(site.folder, environment)) as processes:
            yield _PgQueuer(site, processes, queries, (str(batch_size), driver))

    return Contender("PgQueuer", f"batch {batch_size}, {driver}", install)


class _PgQueuer:
    def __init__(self, site: Site, processes: Processes, queries: Queries, settings: tuple[str, str]) -> None:
        self.processes = processes
        self._site = site
        self._queries = queries
        self._settings = settings

    async def enqueue_many(self, jobs: int) -> None:
        await self._queries.enqueue(["nothing"] * jobs, [None] * jobs, [0] * jobs)

    async def enqueue(self) -> int:
        (job_id,) = await self._queries.enqueue("nothing", None)
        return job_id

    async def start_worker(self) -> None:
        self.processes.start("worker", "tests.benchmarks.pgqueuer_worker", *self._settings)

    async def outcomes_recorded(self) -> bool:
        return await self._site.is_empty("pgqueuer")

    async def events_published(self) -> bool:
        return True

    async def verify(self, started: set[int]) -> None:
        rows = await self._site.database.fetch("SELECT job_id FROM pgqueuer_log WHERE status = 'successful'")
        if sorted(row["job_id"] for row in rows) != sorted(started):
            raise BrokenRun(f"PgQueuer logged {len(rows):,} successes for {len(started):,} started jobs")
