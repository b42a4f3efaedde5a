"""A Procrastinate worker with one handler that does nothing."""

import os

import uvloop
from procrastinate import App, JobContext, PsycopgConnector

from tests.benchmarks.starts import StartNotes

CONCURRENCY = 16
"""It claims one job a query, and one query at a time, so this only has to keep outcomes out of the way."""


def make_app(url: str, connections: int) -> App:
    app = App(connector=PsycopgConnector(conninfo=url, min_size=connections, max_size=connections))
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
