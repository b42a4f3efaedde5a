"""A PgQueuer worker with one handler that does nothing."""

import os
import sys

import asyncpg
import uvloop
from pgqueuer import Job, Queries, QueueManager

from tests.benchmarks.starts import StartNotes


async def work(url: str, batch_size: int, driver: str) -> None:
    if driver == "pool":
        queries = Queries.from_asyncpg_pool(await asyncpg.create_pool(url, min_size=4, max_size=4))
    else:
        queries = Queries.from_asyncpg_connection(await asyncpg.connect(url))
    worker = QueueManager(queries)
    starts = StartNotes()

    @worker.entrypoint("nothing")
    async def nothing(job: Job) -> None:
        starts.note(job.id)

    # No cap on running jobs, which gives PgQueuer its cheapest claim query.
    await worker.run(batch_size=batch_size, max_concurrent_tasks=None)


if __name__ == "__main__":
    uvloop.run(work(os.environ["BENCH_DATABASE_URL"], int(sys.argv[1]), sys.argv[2]))
