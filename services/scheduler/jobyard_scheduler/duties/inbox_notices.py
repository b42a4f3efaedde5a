"""Wakes an app's desk when a transaction commits jobs to the inbox. Each cycle's turn backs this up."""

import asyncio
from contextlib import suppress

import asyncpg

from jobyard.loops import repeat, wait_for
from jobyard.service.database import OUTAGES, Database
from jobyard.service.pooler import PooledConnection
from jobyard_scheduler.desks import Desks


async def listen_for_inbox_notices(database: Database, desks: Desks) -> None:
    async def listen() -> None:
        connection = await database.connect()
        if isinstance(connection, PooledConnection):
            # A pooler would hand the notices to whichever of its clients has that session next.
            connection.terminate()
            while database.pooled:
                await asyncio.sleep(1)
            return
        closed = asyncio.Event()
        try:
            with suppress(*OUTAGES, asyncpg.InterfaceError):
                connection.add_termination_listener(lambda _: closed.set())
                await connection.add_listener("jobyard_inbox", lambda _, __, ___, app: desks.wake(str(app)))
                while not closed.is_set():
                    # Nothing else would show that the link has gone silent.
                    await connection.execute("SELECT", timeout=3)
                    await wait_for(closed, 3)
        finally:
            connection.terminate()

    await repeat("listening for inbox notices", listen, 0.2)
