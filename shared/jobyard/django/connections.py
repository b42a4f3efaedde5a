"""Middleware for handlers that use Django's ORM: `App("shop", middleware=[DatabaseConnections])`."""

import asyncio
from contextlib import suppress

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections

from jobyard.context import Context


class DatabaseConnections:
    """Treats an attempt as Django treats a request, so that no handler meets a stale connection.

    A plain `def` keeps its process's connections as `CONN_MAX_AGE` and `CONN_HEALTH_CHECKS` say. A
    coroutine gets a thread and connections of its own: by default, all jobs' queries would queue for one.
    """

    def __init__(self, ctx: Context) -> None:
        self._thread = ThreadSensitiveContext()

    def __enter__(self) -> None:
        close_old_connections()

    def __exit__(self, *_: object) -> None:
        close_old_connections()

    async def __aenter__(self) -> None:
        await self._thread.__aenter__()  # type: ignore[no-untyped-call]

    async def __aexit__(self, *error: object) -> None:
        closing = asyncio.create_task(sync_to_async(connections.close_all)())
        # A cancel does not stop the code in the thread, and the attempt must not end while that still runs.
        while not closing.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([closing])
        await self._thread.__aexit__(*error)  # type: ignore[no-untyped-call]
        closing.result()
