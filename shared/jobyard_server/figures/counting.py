"""Brings the figures up to date. Any number of services may do so at once, and each thing is counted once."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from asyncpg import Connection

from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_server.figures.completions import count_past, count_recent
from jobyard_server.figures.counts import merge_some
from jobyard_server.figures.failures import count_failures

sql = Statements(__file__)


async def count_all(database: Database) -> dict[str, datetime]:
    """Returns, for each app, the time up to which its ended jobs are counted, and so may be deleted."""
    while True:
        has_more = [await _step(database, count_recent), await _step(database, count_past)]
        async with database.connection() as connection:
            counted_until = dict(map(tuple, await sql.counted_until.rows(connection)))
        while await _step(database, count_failures):
            pass
        while await _step(database, merge_some):
            pass
        if not any(has_more):
            return counted_until


async def _step(database: Database, work: Callable[[Connection], Awaitable[bool]]) -> bool:
    async with database.locked(Lock.FIGURES, "") as connection:
        await connection.execute("SET LOCAL work_mem = '64MB'")
        return await work(connection)
