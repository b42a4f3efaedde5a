"""Chooses the route for each of an app's requests, and keeps a connection for each event loop."""

import asyncio
import contextvars
import os
from collections.abc import Callable, Coroutine
from typing import Any, Literal, TypeVar
from uuid import NAMESPACE_OID, uuid4, uuid5

from msgspec import structs

from jobyard import limits
from jobyard.client import in_transaction
from jobyard.client.addresses import addresses
from jobyard.client.background import run_in_background
from jobyard.client.batches import Prepared
from jobyard.client.recorders import check_not_recording, is_recording, record
from jobyard.client.route import Route, Settled
from jobyard.context import Running
from jobyard.errors import Unavailable
from jobyard.messages.api import Job, JobQuery, Page
from jobyard.messages.codec import convert
from jobyard.messages.fields import Note
from jobyard.messages.jobs import Accepted, JobFilter, Origin, Standing

T = TypeVar("T")

# What a request about one job counts as. Services carry these out one by one, and enqueues in batches.
_COMMAND_BYTES = 64 * limits.KIB


class Client:
    def __init__(self, app: str) -> None:
        self.app = app
        self._routes: dict[tuple[int, asyncio.AbstractEventLoop], Route] = {}

    @property
    def is_busy(self) -> bool:
        """Whether a request from this event loop would have to wait its turn."""
        route = self._routes.get((os.getpid(), asyncio.get_running_loop()))
        return route is not None and route.window.is_full and not is_recording()

    async def enqueue(self, jobs: list[Prepared]) -> Accepted:
        Running.check_effect("enqueue")
        if recorded := record(jobs):
            return recorded
        if jobs[0].conn is not None:
            return await in_transaction.enqueue(jobs)
        if checks := {check for job in jobs for check in job.checks}:
            await asyncio.gather(*(check() for check in checks))
        return await self.enqueue_in_turn(lambda: jobs)

    async def enqueue_in_turn(self, prepare: Callable[[], list[Prepared]]) -> Accepted:
        Running.check_effect("enqueue")
        route, origin = self._route(), self._origin()
        async with route.window.place() as resize:
            jobs = prepare()
            resize(sum(len(job.json) for job in jobs))
            return await route.enqueue(origin, jobs)

    def enqueue_sync(self, jobs: list[Prepared]) -> Accepted:
        Running.check_effect("enqueue")
        if recorded := record(jobs):
            return recorded
        if jobs[0].conn is not None:
            # A connection belongs to its caller's thread.
            return in_transaction.enqueue_sync(jobs)
        return self.run_sync(self.enqueue(jobs))

    async def cancel(self, job_id: int, note: str | None) -> None:
        route, note = self._route(), note and convert(note, Note)
        async with route.window.place(_COMMAND_BYTES):
            await route.cancel(self._origin(), job_id, note)

    async def put_in_line(
        self, job_id: int, verb: Literal["retry", "start"], from_step: str | None = None
    ) -> None:
        route = self._route()
        async with route.window.place(_COMMAND_BYTES):
            await route.put_in_line(self._origin(), job_id, verb, from_step)

    async def signal(self, job_id: int, name: str, value: bytes, idempotency_key: str | None) -> None:
        key = uuid5(NAMESPACE_OID, f"{job_id}/{name}/{idempotency_key}") if idempotency_key else uuid4()
        route = self._route()
        async with route.window.place(_COMMAND_BYTES + len(value)):
            await route.signal(self._origin(), job_id, name, value, key.hex)

    async def cancel_all(self, wanted: JobFilter) -> int:
        return await self._route().cancel_all(self._origin(), wanted)

    async def retry_all(self, wanted: JobFilter) -> int:
        return await self._route().retry_all(self._origin(), wanted)

    async def job(self, job_id: int) -> Job | None:
        route = self._route()
        async with route.window.place(_COMMAND_BYTES):
            return await route.job(job_id)

    async def jobs(self, wanted: JobFilter, cursor: str | None) -> Page[Job]:
        route, query = (
            self._route(),
            JobQuery(**structs.asdict(wanted), cursor=int(cursor) if cursor else None),
        )
        # Most callers want only the newest few, and those who read on want many.
        query.limit = limits.PAGE_ROWS if cursor else query.limit
        async with route.window.place(limits.MESSAGE_BYTES):
            return await route.jobs(query)

    async def count(self, wanted: JobFilter) -> int:
        route = self._route()
        async with route.window.place(_COMMAND_BYTES):
            return await route.count(wanted)

    async def status(self, job_id: int) -> Standing | None:
        route = self._route()
        async with route.window.place(_COMMAND_BYTES):
            return await route.status(job_id)

    async def watch(self, job_id: int, until: Settled) -> Standing | None:
        """Returns the job's status once `until` accepts it. It waits through any outage."""
        return await self._route().watch(job_id, until)

    def run_sync(self, work: Coroutine[Any, Any, T]) -> T:
        return run_in_background(work, on_exit=self.close)

    async def close(self) -> None:
        if route := self._routes.pop((os.getpid(), asyncio.get_running_loop()), None):
            await route.close()

    def _origin(self) -> Origin:
        caller, host = f"nats:{self.app}", Running.host()
        return Origin(caller=caller, started_by=caller, parent=host.lease.job_id if host else None)

    def _route(self) -> Route:
        check_not_recording()
        key = os.getpid(), asyncio.get_running_loop()
        if key not in self._routes:
            for ended in [other for other in list(self._routes) if other[1].is_closed()]:
                self._routes.pop(ended, None)
            # In an empty context, so that the connection's log does not go to the job that opened it.
            self._routes[key] = contextvars.Context().run(_open_route, self.app)
        return self._routes[key]


def _open_route(app: str) -> Route:
    found = addresses("JOBYARD_NATS_URL", "JOBYARD_URL")
    if url := found.get("JOBYARD_NATS_URL"):
        from jobyard.client.over_nats import NatsRoute

        return NatsRoute(app, url)
    if found.get("JOBYARD_URL"):
        from jobyard.client.over_http import HttpRoute

        return HttpRoute()
    raise Unavailable(
        "Jobyard cannot be found: set JOBYARD_NATS_URL, or JOBYARD_URL and JOBYARD_TOKEN,"
        " or run `jobyard dev` in this folder"
    )
