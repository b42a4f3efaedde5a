"""Deletes the scheduler's own records once they have served their purpose."""

from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements
from jobyard_server.runtime.loops import repeat

sql = Statements(__file__)

_BATCH = 5_000
# It reads every waiting job, once after an upgrade.
_RECOUNT_SECONDS = 3600


async def keep_house(database: Database) -> None:
    async def tidy() -> None:
        async with database.connection() as connection:
            for statement in (
                sql.receipts,
                sql.totals,
                sql.tallies,
                sql.starts,
                sql.back_offs,
                sql.lanes,
                sql.servers,
                sql.past_job_counts,
                sql.empty_job_counts,
            ):
                while len(await statement.rows(connection, most=_BATCH)) == _BATCH:
                    pass
            while await sql.flows.value(connection, most=_BATCH):
                pass
            await connection.execute(sql.recount.sql, timeout=_RECOUNT_SECONDS)

    await repeat("housekeeping", tidy, 15)
