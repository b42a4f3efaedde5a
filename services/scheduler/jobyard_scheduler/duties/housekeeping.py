"""Deletes the scheduler's own records once they have served their purpose."""

from jobyard.loops import repeat
from jobyard.service.database import Database
from jobyard.service.statements import Statements

sql = Statements(__file__)

_BATCH = 5_000


async def keep_house(database: Database) -> None:
    async def tidy() -> None:
        async with database.connection() as connection:
            for statement in (
                sql.journal,
                sql.receipts,
                sql.totals,
                sql.tallies,
                sql.starts,
                sql.lanes,
                sql.servers,
            ):
                while len(await statement.rows(connection, most=_BATCH)) == _BATCH:
                    pass

    await repeat("housekeeping", tidy, 15)
