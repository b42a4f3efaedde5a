"""Chooses the route for each of an app's requests, and keeps a connection for each event loop."""

import asyncio
import contextvars
import os
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from jobyard.client import in_transaction
from jobyard.client.addresses import addresses
from jobyard.client.background import run_in_background
from jobyard.client.batches import Prepared
from jobyard.context import Running
from jobyard.errors import Unavailable
from jobyard.messages.codec import convert
from jobyard.messages.fields import Note
from jobyard.messages.jobs import Accepted, JobFilter, Origin, Standing

T = TypeVar("T")


class Route(Protocol):
    async def enqueue(self, origin: Origin, jobs: list[Prepared]) -> Accepted: ...
    async def cancel(self, origin: Origin, job_id: int, note: str | None) -> None: ...
    async def retry(self, origin: Origin, job_id: int) -> None: ...
    async def cancel_all(self, origin: Origin, wanted: JobFilter) -> int: ...
    async def standing(self, job_id: int) -> Standing | None: ...
    async def ending(self, job_id: int, may_be_unknown: bool) -> Standing: ...
    async def close(self) -> None: ...


class Client:
    def __init__(self, app: str) -> None:
        self.app = app
        self.recorder: Callable[[list[Prepared]], Accepted] | None = None
        """While a test sets it, it gets the jobs in place of Jobyard."""
        self._routes: dict[tuple[int, asyncio.AbstractEventLoop], Route] = {}

    async def enqueue(self, jobs: list[Prepared]) -> Accepted:
        if self.recorder:
            return self.recorder(jobs)
        if jobs[0].conn is not None:
            return await in_transaction.enqueue(jobs)
        return await self._route().enqueue(self._origin(), jobs)

    def enqueue_sync(self, jobs: list[Prepared]) -> Accepted:
        if jobs[0].conn is not None and not self.recorder:
            # A connection belongs to its caller's thread.
            return in_transaction.enqueue_sync(jobs)
        return self.run_sync(self.enqueue(jobs))

    async def cancel(self, job_id: int, note: str | None) -> None:
        await self._route().cancel(self._origin(), job_id, note and convert(note, Note))

    async def retry(self, job_id: int) -> None:
        await self._route().retry(self._origin(), job_id)

    async def cancel_all(self, wanted: JobFilter) -> int:
        return await self._route().cancel_all(self._origin(), wanted)

    async def standing(self, job_id: int) -> Standing | None:
        return await self._route().standing(job_id)

    async def ending(self, job_id: int, *, may_be_unknown: bool) -> Standing:
        return await self._route().ending(job_id, may_be_unknown)

    def run_sync(self, work: Coroutine[Any, Any, T]) -> T:
        return run_in_background(work, on_exit=self.close)

    async def close(self) -> None:
        if route := self._routes.pop((os.getpid(), asyncio.get_running_loop()), None):
            await route.close()

    def _origin(self) -> Origin:
        caller, host = f"nats:{self.app}", Running.host()
        return Origin(caller=caller, started_by=caller, parent=host.lease.job_id if host else None)

    def _route(self) -> Route:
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
