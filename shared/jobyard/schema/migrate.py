"""Applies the numbered SQL files that a database does not have yet."""

import asyncio
import time

import asyncpg

from jobyard.errors import JobyardError, Unavailable
from jobyard.schema.version import MIGRATIONS, mismatch, schema_version
from jobyard.service.database import Database

_LOCK = 0x4A6F6279_00000000


async def migrate(connection: asyncpg.Connection) -> int:
    """Returns how many migrations it applied. All of them commit together, and other runs wait."""
    if await connection.fetchval("SHOW server_encoding") != "UTF8":
        raise JobyardError("Jobyard needs a database whose encoding is UTF8")
    async with connection.transaction(isolation="read_committed"):
        await connection.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
        if not await connection.fetchval("SELECT to_regnamespace('jobyard') IS NOT NULL"):
            await connection.execute("CREATE SCHEMA jobyard")
        await connection.execute(
            "CREATE TABLE IF NOT EXISTS jobyard.migrations"
            " (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        applied = await schema_version(connection)
        if applied > len(MIGRATIONS):
            raise JobyardError(mismatch(applied))
        if applied < len(MIGRATIONS):
            # Each turn reads this table, so open ones finish first and later ones see the new version.
            await connection.execute("LOCK TABLE jobyard.migrations")
        for number, file in enumerate(MIGRATIONS[applied:], applied + 1):
            await connection.execute(file.read_text(encoding="utf-8"))
            await connection.execute("INSERT INTO jobyard.migrations (number) VALUES ($1)", number)
    return len(MIGRATIONS) - applied


async def migrate_when_reachable(url: str) -> int:
    """Waits a minute for PostgreSQL, which may be starting at the same time."""
    database, give_up = Database(url, "jobyard migrate", patience=None), time.monotonic() + 60
    while True:
        try:
            connection = await database.connect()
            break
        except Unavailable:
            if time.monotonic() > give_up:
                raise
        await asyncio.sleep(0.5)
    try:
        return await migrate(connection)
    except asyncpg.PostgresError as error:
        raise JobyardError(f"the migration failed, and changed nothing: {error}") from None
    finally:
        await connection.close()
