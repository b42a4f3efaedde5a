"""Fills a database with finished jobs, far sooner than running them would."""

from asyncpg import Connection

from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def add_history(database: Connection, app: str, jobs: int) -> None:
    await sql.finished_jobs.rows(database, app=app, jobs=jobs)
    await sql.totals.rows(database, app=app)
