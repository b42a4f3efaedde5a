"""Deletes the scheduler's own records once they have served their purpose."""

from asyncpg import Connection

from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements
from jobyard_server.runtime.loops import repeat

sql = Statements(__file__)

_BATCH = 5_000
# It reads every waiting job, once after an upgrade.
_RECOUNT_SECONDS = 3600

_OUTDATED = {
    "receipts": "created_at < now() - interval '24 hours'",
    "totals": "minute < now() - interval '25 hours'",
    "task_tallies": "needed_until < now()",
    "starts": "needed_until < now()",
    "back_offs": "ends_at < now()",
    # The slowest rate that starts anything is one an hour.
    "lanes": """rate_limit IS NULL AND (last_start_at > now() - interval '1 hour') IS NOT true OR (
        SELECT deleted FROM jobyard.definitions WHERE (app, kind, name) = (lanes.app, 'queue', lanes.queue)
    )""",
    "servers": "state NOT IN ('active', 'draining') AND seen_at < now() - interval '10 minutes'",
    "job_count_parts": "jobs = 0",
}
_DELETIONS = [sql.delete.filled(table=table, condition=condition) for table, condition in _OUTDATED.items()]


async def keep_house(database: Database) -> None:
    async def take_round() -> None:
        async with database.connection() as connection:
            await tidy(connection)

    await repeat("housekeeping", take_round, 15)


async def tidy(connection: Connection) -> None:
    for statement in (sql.past_job_counts, *_DELETIONS):
        while len(await statement.rows(connection, most=_BATCH)) == _BATCH:
            pass
    while await sql.flows.value(connection, most=_BATCH):
        pass
    await connection.execute(sql.recount.sql, timeout=_RECOUNT_SECONDS)
