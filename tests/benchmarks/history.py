"""Fills a database with finished jobs, far sooner than running them would."""

from asyncpg import Connection

from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def add_history(database: Connection, app: str, jobs: int, spike: int = 0) -> None:
    """The last `spike` of them have failed."""
    await sql.finished_jobs.rows(database, app=app, jobs=jobs)
    await sql.spike.rows(database, jobs=spike)
    await sql.totals.rows(database, app=app)


async def have_history_counted(database: Connection) -> None:
    await sql.leave_uncounted.rows(database)


async def is_history_counted(database: Connection) -> bool:
    return await sql.is_counted.value(database)
