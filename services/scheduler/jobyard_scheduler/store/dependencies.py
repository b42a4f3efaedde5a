"""Brings the dependencies on some jobs in line with those jobs' states."""

from collections.abc import Collection

from asyncpg import Connection

from jobyard_scheduler.rules.dependencies import Shift, outdated, standing_of
from jobyard_scheduler.rules.job import Job, Lane
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def shift(connection: Connection, parents: list[Job], most: int) -> list[Shift]:
    wanted = [Shift(0, parent.id, was, standing_of(parent)) for parent in parents for was in outdated(parent)]
    return [Shift(*row) for row in await sql.shift.over(connection, wanted, most=most)] if wanted else []


async def replace_unsettled(
    connection: Connection, app: str, done: Collection[int], left: Collection[int]
) -> None:
    await sql.replace_unsettled.rows(connection, app=app, done=list(done), left=list(left))


async def later_lanes(connection: Connection, ids: list[int]) -> dict[int, list[Lane]]:
    """For each job, the lanes of those that it waits for, directly or not, and that joined after it did."""
    found: dict[int, list[Lane]] = {}
    for job_id, *lane in await sql.later_lanes.rows(connection, ids=ids):
        found.setdefault(job_id, []).append(Lane(*lane))
    return found
