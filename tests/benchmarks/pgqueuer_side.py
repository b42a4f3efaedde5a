"""PgQueuer as a contender, on its default tables, which are all logged."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any

import msgspec
from pgqueuer import Queries

from tests.benchmarks.contender import Contender, Installation, Soaked
from tests.benchmarks.pgqueuer_worker import Settings, connected
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site, connection_to

# On a pool, PgQueuer writes outcomes while it claims. One connection of it only listens.
WORKER_POOL = 4

_DELETE_OLD_LOG = """
WITH deleted AS (
    DELETE FROM pgqueuer_log WHERE created < now() - make_interval(secs => $1) RETURNING status
)
SELECT count(*) FILTER (WHERE status = 'successful') FROM deleted
"""


def pgqueuer(batch_size: int, connections: int = WORKER_POOL, **more: Any) -> Contender:
    """The first two settings apply to its client and to its worker."""
    settings = Settings(batch_size, connections, **more)

    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        async with connected(site.url, connections) as queries:
            await queries.install()
            with closing(Processes(site.folder, site.environment)) as processes:
                system = _PgQueuer(site, processes, queries, settings)
                try:
                    yield system
                finally:
                    await system.stop_retention()

    detail = "one connection" if connections == 1 else f"pool of {connections}"
    if settings.most_held:
        detail = f"holds {settings.most_held}{', with a semaphore' if settings.most_running else ''}"
    return Contender("PgQueuer", f"batch {batch_size:,}, {detail}", install)


class _PgQueuer(Soaked):
    def __init__(self, site: Site, processes: Processes, queries: Queries, settings: Settings) -> None:
        self.processes = processes
        self._site, self._queries, self._settings = site, queries, settings
        self._retention: asyncio.Task[int] | None = None
        self._retention_stops = asyncio.Event()

    async def enqueue_many(self, jobs: int) -> None:
        # A worker's small batches are no reason to load its backlog slowly.
        most = max(self._settings.batch_size, 1000)
        for done in range(0, jobs, most):
            await self._enqueue([b'{"number":%d}' % number for number in range(done, min(done + most, jobs))])

    async def enqueue_sleeps(self, milliseconds: Sequence[int]) -> None:
        await self._enqueue([b"%d" % each for each in milliseconds])

    async def enqueue_arrivals(self, jobs: int, due: float) -> None:
        await self._enqueue([b"%f" % due] * jobs)

    async def _enqueue(self, payloads: list[bytes]) -> None:
        await self._queries.enqueue([self._settings.handler] * len(payloads), payloads, [0] * len(payloads))

    async def enqueue(self) -> int:
        (job_id,) = await self._queries.enqueue("nothing", None)
        return job_id

    async def start_worker(self) -> None:
        settings = msgspec.json.encode(self._settings).decode()
        self.processes.start("worker", "tests.benchmarks.pgqueuer_worker", settings)

    async def outcomes_recorded(self) -> bool:
        return await self._site.is_empty("pgqueuer")

    async def verify(self, started: set[int]) -> None:
        rows = await self._site.database.fetch("SELECT job_id FROM pgqueuer_log WHERE status = 'successful'")
        if sorted(row["job_id"] for row in rows) != sorted(started):
            raise BrokenRun(f"PgQueuer logged {len(rows):,} successes for {len(started):,} started jobs")

    async def verify_waiting(self, jobs: int) -> None:
        if (stored := await self._site.database.fetchval("SELECT count(*) FROM pgqueuer")) != jobs:
            raise BrokenRun(f"PgQueuer stored {stored:,} of {jobs:,} jobs")

    async def start_retention(self, seconds: float, every: float) -> None:
        """PgQueuer has none, so the benchmark deletes from its log. It gets its advised vacuum settings."""
        await self._queries.optimize_autovacuum()
        self._retention = asyncio.create_task(self._delete_old_log(seconds, every))

    async def stop_retention(self) -> int:
        """Returns how many successes it deleted."""
        self._retention_stops.set()
        return await self._retention if self._retention else 0

    async def _delete_old_log(self, seconds: float, every: float) -> int:
        deleted = 0
        async with connection_to(self._site.url) as connection:
            while not self._retention_stops.is_set():
                next_turn = time.monotonic() + every
                deleted += await connection.fetchval(_DELETE_OLD_LOG, seconds)
                await asyncio.sleep(next_turn - time.monotonic())
        return deleted

    async def finished_jobs_kept(self) -> int:
        return await self._site.database.fetchval(
            "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"
        )

    async def verify_totals(self, jobs: int) -> None:
        if (successes := await self.stop_retention() + await self.finished_jobs_kept()) != jobs:
            raise BrokenRun(f"PgQueuer logged {successes:,} successes for {jobs:,} jobs")
