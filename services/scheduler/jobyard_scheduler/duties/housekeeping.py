"""Deletes the scheduler's own records once they have served their purpose."""

from jobyard.loops import repeat
from jobyard.service.database import Database
from jobyard.service.statements import Statements
from jobyard_scheduler.desks import Desks

sql = Statements(__file__)

_BATCH = 5_000


async def keep_house(database: Database, desks: Desks) -> None:
    async def tidy() -> None:
        async with database.connection() as connection:
            for statement in (sql.journal, sql.receipts, sql.totals, sql.servers):
                while len(await statement.rows(connection, most=_BATCH)) == _BATCH:
                    pass
        for desk in desks:
            desk.agenda.abort_overdue = True

    await repeat("housekeeping", tidy, 15)
