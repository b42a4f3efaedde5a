"""A PgQueuer worker with one of the handlers that Jobyard's app has."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta

import asyncpg
import msgspec
import uvloop
from pgqueuer import Job, Queries, QueueManager

from tests.benchmarks.spans import SpanNotes
from tests.benchmarks.starts import StartNotes


class Settings(msgspec.Struct, frozen=True):
    """Without either cap, PgQueuer uses its cheapest claim query."""

    batch_size: int
    connections: int
    handler: str = "nothing"
    most_held: int | None = None
    """Its own cap, on the jobs that a worker has claimed and not yet recorded as done."""
    most_running: int | None = None
    """A semaphore around the handler's work, so that it can hold more jobs than it runs."""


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


async def work(url: str, settings: Settings) -> None:
    starts, spans = StartNotes(), SpanNotes()
    slot = asyncio.Semaphore(settings.most_running) if settings.most_running else nullcontext()

    async def nothing(job: Job) -> None:
        starts.note(job.id)

    async def sleep(job: Job) -> None:
        async with slot:
            await spans.sleep(job.id, int(job.payload))

    async def arrival(job: Job) -> None:
        spans.note(job.id, float(job.payload))

    handlers = {handler.__name__: handler for handler in (nothing, sleep, arrival)}
    async with connected(url, settings.connections) as queries:
        worker = QueueManager(queries)
        # Only the one, because each entrypoint adds to the cost of a claim.
        worker.entrypoint(settings.handler)(handlers[settings.handler])
        # No statistics. Flushing has no setting of its own: outcomes are written when there are `batch_size`
        # of them, or after 100 ms.
        await worker.run(
            batch_size=settings.batch_size,
            max_concurrent_tasks=settings.most_held,
            log_aggregation_interval=timedelta(0),
        )


if __name__ == "__main__":
    uvloop.run(work(os.environ["BENCH_DATABASE_URL"], msgspec.json.decode(sys.argv[1], type=Settings)))
