"""Counts completed jobs from their own rows, so that a turn does nothing for it.

An app's turns commit in the order of their times. So once a job is seen to have ended at some time, no job
of that app will turn up later that ended before it.
"""

from asyncpg import Connection

from jobyard_server.database.statements import Statements
from jobyard_server.figures.counts import adding

sql = Statements(__file__)

_ADD_RECENT = adding(sql.counts.filled(jobs=sql.recent.source))
_ADD_PAST = adding(sql.counts.filled(jobs=sql.past.source))
_PAST_JOBS_AT_A_TIME = 10_000


async def count_recent(connection: Connection) -> bool:
    """Up to ten seconds' worth for each app. Returns whether it left more."""
    steps = await sql.advance.rows(connection)
    if steps:
        await _ADD_RECENT.rows(
            connection, **{name: [step[name] for step in steps] for name in ("app", "after", "until")}
        )
    return any(step["has_more"] for step in steps)


async def count_past(connection: Connection) -> bool:
    """Some of the jobs that had ended before figures were kept. Returns whether there were any."""
    if step := await sql.step_back.row(connection, most=_PAST_JOBS_AT_A_TIME):
        await _ADD_PAST.rows(connection, **step)
        await sql.past_failures.rows(connection, **step)
    return step is not None
