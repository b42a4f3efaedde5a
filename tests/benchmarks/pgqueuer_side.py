"""PgQueuer as a contender, on its default tables, which are all logged."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from pgqueuer import Queries

from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.pgqueuer_worker import connected
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site


def pgqueuer(batch_size: int, connections: int) -> Contender:
    """Both settings apply to its client and to its worker."""

    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        async with connected(site.url, connections) as queries:
            await queries.install()
            with closing(Processes(site.folder, site.environment)) as processes:
                yield _PgQueuer(site, processes, queries, batch_size, connections)

    driver = "one connection" if connections == 1 else f"pool of {connections}"
    return Contender("PgQueuer", f"batch {batch_size:,}, {driver}", install)


class _PgQueuer(Installation):
    def __init__(
        self, site: Site, processes: Processes, queries: Queries, batch_size: int, connections: int
    ) -> None:
        self.processes = processes
        self._site, self._queries = site, queries
        self._batch_size, self._connections = batch_size, connections

    async def enqueue_many(self, jobs: int) -> None:
        # A worker's small batches are no reason to load its backlog slowly.
        most = max(self._batch_size, 1000)
        for done in range(0, jobs, most):
            size = min(most, jobs - done)
            payloads = [b'{"number":%d}' % number for number in range(done, done + size)]
            await self._queries.enqueue(["nothing"] * size, payloads, [0] * size)

    async def enqueue(self) -> int:
        (job_id,) = await self._queries.enqueue("nothing", None)
        return job_id

    async def start_worker(self) -> None:
        settings = str(self._batch_size), str(self._connections)
        self.processes.start("worker", "tests.benchmarks.pgqueuer_worker", *settings)

    async def outcomes_recorded(self) -> bool:
        return await self._site.is_empty("pgqueuer")

    async def verify(self, started: set[int]) -> None:
        rows = await self._site.database.fetch("SELECT job_id FROM pgqueuer_log WHERE status = 'successful'")
        if sorted(row["job_id"] for row in rows) != sorted(started):
            raise BrokenRun(f"PgQueuer logged {len(rows):,} successes for {len(started):,} started jobs")

    async def verify_waiting(self, jobs: int) -> None:
        if (stored := await self._site.database.fetchval("SELECT count(*) FROM pgqueuer")) != jobs:
            raise BrokenRun(f"PgQueuer stored {stored:,} of {jobs:,} jobs")
