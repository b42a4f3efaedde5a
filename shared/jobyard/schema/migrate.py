"""Applies the numbered SQL files that a database does not have yet."""

from importlib.resources import files

import asyncpg

from jobyard.errors import JobyardError

_LOCK = 0x4A6F6279_00000000

MIGRATIONS = sorted((file for file in files("jobyard.schema").iterdir() if file.name.endswith(".sql")), key=str)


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
        for number, file in enumerate(MIGRATIONS[applied:], applied + 1):
            await connection.execute(file.read_text(encoding="utf-8"))
            await connection.execute("INSERT INTO jobyard.migrations (number) VALUES ($1)", number)
    return len(MIGRATIONS) - applied


async def schema_version(connection: asyncpg.Connection) -> int:
    if not await connection.fetchval("SELECT to_regclass('jobyard.migrations') IS NOT NULL"):
        return 0
    return int(await connection.fetchval("SELECT count(*) FROM jobyard.migrations"))


def mismatch(version: int) -> str:
    advice = "run `jobyard migrate`" if version < len(MIGRATIONS) else "upgrade Jobyard"
    return f"the database has schema version {version}, and this Jobyard needs {len(MIGRATIONS)}: {advice}"
