"""A Procrastinate worker with one handler that does nothing."""

import os
from typing import Any

import uvloop
from procrastinate import App, JobContext, PsycopgConnector
from psycopg_pool import AsyncConnectionPool

from tests.benchmarks.starts import StartNotes

CONCURRENCY = 16
"""It claims one job a query, and one query at a time, so this only has to keep outcomes out of the way."""


def _unchecked_pool(**options: Any) -> AsyncConnectionPool:
    """By default it tests a connection before each query, which doubles the round trips."""
    return AsyncConnectionPool(**options | {"check": None})


def make_app(url: str, connections: int) -> App:
    connector = PsycopgConnector(pool_factory=_unchecked_pool, conninfo=url, min_size=connections)
    app = App(connector=connector)
    starts = StartNotes()

    @app.task(name="nothing", pass_context=True)
    async def nothing(context: JobContext) -> None:
        starts.note(context.job.id)

    return app


async def work(url: str) -> None:
    async with make_app(url, CONCURRENCY).open_async() as app:
        # A backlog needs no notifications.
        await app.run_worker_async(concurrency=CONCURRENCY, listen_notify=False)


if __name__ == "__main__":
    uvloop.run(work(os.environ["BENCH_DATABASE_URL"]))
