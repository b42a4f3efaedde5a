"""Celery on Redis as a contender.

It is not durable: Redis writes nothing to disk, a job is acknowledged before it runs, and no outcome is kept.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from celery import Celery
from redis import Redis
from redis.asyncio import Redis as AsyncRedis

from jobyard_cli.dev.ports import LOOPBACK, free_port, is_free
from tests.benchmarks.contender import Contender, Installation
from tests.benchmarks.processes import BrokenRun, Processes
from tests.benchmarks.site import Site


def celery(children: int, largest_backlog: int | None = None) -> Contender:
    """Without children, the worker runs jobs itself, which spares each one a trip through a pipe."""
    pool = ("--pool=prefork", f"--concurrency={children}") if children else ("--pool=solo",)

    @asynccontextmanager
    async def install(site: Site) -> AsyncIterator[Installation]:
        port = free_port()

        async def listens() -> bool:
            return not is_free(port)

        with closing(Processes(site.folder, site.environment)) as processes, Redis(LOOPBACK, port) as redis:
            options = ("--bind", LOOPBACK, "--port", str(port), "--dir", str(site.folder), "--save", "")
            processes.start_program("redis", "redis-server", *options)
            await processes.until("Redis to listen", listens)
            url = await site.distance.address("Redis", f"redis://{LOOPBACK}:{port}")
            async with AsyncRedis.from_url(url) as client:
                await site.distance.time_round_trip("Redis", client.ping)
            yield _Celery(processes, redis, url, pool)

    setting = f"prefork {children}" if children else "solo"
    return Contender("Celery", f"{setting}, Redis, not durable", install, largest_backlog)


class _Celery(Installation):
    def __init__(self, processes: Processes, redis: Redis, url: str, pool: tuple[str, ...]) -> None:
        self.processes = processes
        self._redis, self._url, self._pool = redis, url, pool
        self._jobs = 0

    async def enqueue_many(self, jobs: int) -> None:
        with Celery(broker=self._url, set_as_current=False) as app, app.connection_for_write() as connection:
            producer = app.amqp.Producer(connection)
            for number in range(jobs):
                app.send_task("nothing", (number,), producer=producer, ignore_result=True)
        self._jobs = jobs

    async def start_worker(self) -> None:
        app = ("--app=tests.benchmarks.celery_worker", f"--broker={self._url}")
        alone = ("--without-gossip", "--without-mingle", "--without-heartbeat")
        self.processes.start("worker", "celery", *app, "worker", *self._pool, *alone)

    async def outcomes_recorded(self) -> bool:
        return not self._redis.exists("celery", "unacked")

    async def verify(self, started: set[int]) -> None:
        if started != set(range(self._jobs)):
            raise BrokenRun(f"Celery started {len(started):,} of {self._jobs:,} jobs")
