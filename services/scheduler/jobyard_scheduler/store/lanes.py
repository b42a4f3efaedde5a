"""Reads the first jobs of lanes. A lane has a row of its own only for the sake of a rate limit."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from asyncpg import Connection

from jobyard.service.statements import Statements
from jobyard_scheduler.rules.changes import Lane, Stir
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.store.jobs import JOB_COLUMNS

sql = Statements(__file__, job=JOB_COLUMNS)


class LaneRow(NamedTuple):
    rate_limit: int | None
    last_start_at: datetime | None


async def first_jobs(connection: Connection, app: str, lanes: Mapping[Lane, Stir]) -> list[Job]:
    queues, keys = zip(*lanes, strict=True)
    positions = [stir.position for stir in lanes.values()]
    return [
        Job(*row)
        for row in await sql.first_jobs.rows(
            connection, app=app, queues=queues, keys=keys, positions=positions
        )
    ]


async def rows(connection: Connection, app: str, lanes: Mapping[Lane, Stir]) -> dict[Lane, LaneRow]:
    queues, keys = zip(*lanes, strict=True)
    found = await sql.rows.rows(connection, app=app, queues=queues, keys=keys)
    return {(queue, key): LaneRow(*rest) for queue, key, *rest in found}


async def keys_after(connection: Connection, app: str, queue: str, after: str | None, most: int) -> list[str]:
    return [
        row["key"] for row in await sql.keys.rows(connection, app=app, queue=queue, after=after, most=most)
    ]


async def record_starts(connection: Connection, app: str, starts: Mapping[Lane, datetime]) -> None:
    if starts:
        queues, keys = zip(*starts, strict=True)
        await sql.record_starts.rows(
            connection, app=app, queues=queues, keys=keys, times=list(starts.values())
        )


async def set_rate(connection: Connection, app: str, lane: Lane, rate_limit: int | None) -> int | None:
    """Returns the rate limit that the lane had of its own."""
    was: int | None = await sql.set_rate.value(
        connection, app=app, queue=lane[0], key=lane[1], rate_limit=rate_limit
    )
    return was
