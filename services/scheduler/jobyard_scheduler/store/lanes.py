"""Reads the first jobs of lanes. A lane has a row of its own only for the sake of a rate limit."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from asyncpg import Connection

from jobyard_scheduler.rules.changes import Stir
from jobyard_scheduler.rules.job import Job, Lane
from jobyard_scheduler.store.jobs import JOB_COLUMNS
from jobyard_server.database.statements import Statements

sql = Statements(__file__, job=JOB_COLUMNS)


class LaneRow(NamedTuple):
    rate_limit: int | None
    last_start_at: datetime | None


async def first_jobs(connection: Connection, app: str, lanes: Mapping[Lane, Stir]) -> list[Job]:
    positions = [stir.position for stir in lanes.values()]
    return [
        Job(*row) for row in await sql.first_jobs.over(connection, list(lanes), app=app, position=positions)
    ]


async def rows(connection: Connection, app: str, lanes: Mapping[Lane, Stir]) -> dict[Lane, LaneRow]:
    found = await sql.rows.over(connection, list(lanes), app=app)
    return {Lane(*row[:3]): LaneRow(*row[3:]) for row in found}


async def with_jobs(connection: Connection, app: str, start: Lane, most: int) -> list[Lane]:
    """The lanes of its queue, from this one on."""
    found = await sql.with_jobs.rows(connection, app=app, most=most, **start._asdict())
    return [Lane(start.queue, *row) for row in found]


async def record_starts(connection: Connection, app: str, starts: Mapping[Lane, datetime]) -> None:
    if starts:
        await sql.record_starts.over(connection, list(starts), app=app, started_at=list(starts.values()))


async def own_rate(connection: Connection, app: str, lane: Lane) -> int | None:
    found = await rows(connection, app, {lane: Stir()})
    return found[lane].rate_limit if found else None


async def set_rate(connection: Connection, app: str, lane: Lane, rate_limit: int | None) -> None:
    await sql.set_rate.rows(connection, app=app, rate_limit=rate_limit, **lane._asdict())
