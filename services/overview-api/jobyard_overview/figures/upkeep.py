"""Keeps the figures current, notes when releases begin to run, and forgets what is older than any page."""

import asyncio
from functools import partial

from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_server.figures.counting import count_all
from jobyard_server.runtime.loops import repeat

sql = Statements(__file__)

_COUNT_EVERY_SECONDS = 3
_BATCH = 5_000
# `tenants_seen` is up to a day behind.
_OUTDATED = {
    "error_groups": "last_at < now() - interval '31 days'",
    "job_errors": "failed_at < now() - interval '31 days'",
    "tenants_seen": "seen_at < now() - interval '32 days'",
    "rollouts": "has_ended AND began_at < now() - interval '31 days'",
}


def keep_figures(database: Database, tasks: asyncio.TaskGroup) -> None:
    for doing, step, seconds in (
        ("counting jobs", count_all, _COUNT_EVERY_SECONDS),
        ("noting releases", note_rollouts, _COUNT_EVERY_SECONDS),
        ("deleting old figures", forget_old, 3600),
    ):
        tasks.create_task(repeat(doing, partial(step, database), seconds))


async def note_rollouts(database: Database) -> None:
    async with database.locked(Lock.FIGURES, "rollouts") as connection:
        await sql.note_rollouts.rows(connection)


async def forget_old(database: Database) -> None:
    async with database.connection() as connection:
        for table, condition in _OUTDATED.items():
            statement = sql.forget.filled(table=table, condition=condition)
            while len(await statement.rows(connection, most=_BATCH)) == _BATCH:
                pass
