"""Notices within seconds that PostgreSQL has stopped answering. Other statements may just be slow."""

import asyncio
import logging
from contextlib import suppress

import asyncpg

from jobyard_server.database.health import OUTAGES
from jobyard_server.database.pool import Database
from jobyard_server.runtime.loops import repeat

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 3


async def stand_guard(database: Database) -> None:
    """Keeps a connection of its own, and none behind a pooler, where even the least statement may queue."""

    async def guard() -> None:
        connection = await database.connect()
        try:
            if not database.pooled:
                with suppress(*OUTAGES, asyncpg.InterfaceError, asyncpg.InternalClientError):
                    while await _answers(connection):
                        await asyncio.sleep(1)
                    log.warning("PostgreSQL has gone silent: replacing every connection")
                    database.abort()
        finally:
            connection.terminate()
        while database.pooled:
            await asyncio.sleep(1)

    await repeat("watching the connection to PostgreSQL", guard, 0.2)


async def _answers(connection: asyncpg.Connection) -> bool:
    try:
        await connection.execute("SELECT", timeout=_ANSWER_SECONDS)
    except TimeoutError:
        return False
    return True
