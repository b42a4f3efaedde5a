"""Which migrations there are, and how many of them a database has."""

from importlib.resources import files

import asyncpg

MIGRATIONS = sorted(
    (file for file in files("jobyard_server.schema").iterdir() if file.name.endswith(".sql")), key=str
)


async def schema_version(connection: asyncpg.Connection) -> int:
    if not await connection.fetchval("SELECT to_regclass('jobyard.migrations') IS NOT NULL"):
        return 0
    return int(await connection.fetchval("SELECT count(*) FROM jobyard.migrations"))


def mismatch(version: int) -> str:
    advice = "run `jobyard migrate`" if version < len(MIGRATIONS) else "upgrade Jobyard"
    return f"the database has schema version {version}, and this Jobyard needs {len(MIGRATIONS)}: {advice}"
