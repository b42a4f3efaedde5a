"""A PgQueuer worker with one handler that does nothing."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import asyncpg
import uvloop
from pgqueuer import Job, Queries, QueueManager

from tests.benchmarks.starts import StartNotes


@asynccontextmanager
async def connected(url: str, connections: int) -> AsyncIterator[Queries]:
    if connections == 1:
        connection = await asyncpg.connect(url)
        try:
            yield Queries.from_asyncpg_connection(connection)
        finally:
            await connection.close()
    else:
        async with asyncpg.create_pool(url, min_size=connections, max_size=connections, reset=_keep) as pool:
            yield Queries.from_asyncpg_pool(pool)


async def _keep(_: asyncpg.Connection) -> None:
    """By default the pool resets a connection after each query, which doubles the round trips."""


async def work(url: str, batch_size: int, connections: int) -> None:
    async with connected(url, connections) as queries:
        await _run(QueueManager(queries), batch_size)


async def _run(worker: QueueManager, batch_size: int) -> None:
    starts = StartNotes()

    @worker.entrypoint("nothing")
    async def nothing(job: Job) -> None:
        starts.note(job.id)

    # No cap on running jobs, which gives PgQueuer its cheapest claim query, and no statistics. Flushing
    # has no setting of its own: outcomes are written when there are `batch_size` of them, or after 100 ms.
    await worker.run(batch_size=batch_size, max_concurrent_tasks=None, log_aggregation_interval=timedelta(0))


if __name__ == "__main__":
    uvloop.run(work(os.environ["BENCH_DATABASE_URL"], int(sys.argv[1]), int(sys.argv[2])))
