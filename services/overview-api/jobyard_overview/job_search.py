"""Finds the newest jobs that match a filter, in a time that does not grow with the history."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from asyncpg import Connection

from jobyard.service.filters import Where
from jobyard.service.statements import Statements

sql = Statements(__file__)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_RECENT_JOBS = 50_000


class Place(NamedTuple):
    """A job's place in a list."""

    created_at: datetime
    id: int

    @classmethod
    def of(cls, cursor: str) -> Self:
        microseconds, job_id = map(int, cursor.split("-"))
        return cls(_EPOCH + microseconds * _MICROSECOND, job_id)

    @property
    def cursor(self) -> str:
        return f"{(self.created_at - _EPOCH) // _MICROSECOND}-{self.id}"


async def newest(connection: Connection, where: Where, before: Place | None, most: int) -> list[Place]:
    if before:
        where.add(
            "(created_at, id) < ($before_at, $before_id)", before_at=before.created_at, before_id=before.id
        )

    async def read(part: str, order: str = "created_at", **values: object) -> list[Place]:
        statement = sql.newest.filled(where=f"{where} AND {part}", order=order)
        return [Place(*row) for row in await statement.rows(connection, most=most, **where.values, **values)]

    finished = "state NOT IN ('waiting', 'running')"
    horizon = None if where.has_ordered_index else await _horizon(connection, where, before)
    if horizon:
        # PostgreSQL takes matches to be spread evenly, and would walk the whole history to reach old ones.
        # So if the recent jobs do not fill the page, an order that no index has makes it gather the matches.
        found = await read(f"{finished} AND created_at >= $horizon", horizon=horizon)
        if len(found) < most:
            found += await read(
                f"{finished} AND created_at < $horizon", "coalesce(created_at)", horizon=horizon
            )
    else:
        found = await read(finished)
    since = sorted(found)[0].created_at if len(found) >= most else _EPOCH
    found += await read("state IN ('waiting', 'running') AND created_at >= $oldest", oldest=since)
    return sorted(found, reverse=True)[:most]


async def _horizon(connection: Connection, where: Where, before: Place | None) -> datetime | None:
    until = before.created_at if before else where.values.get("until")
    horizon: datetime | None = await sql.horizon.value(connection, until=until, jobs=_RECENT_JOBS)
    return horizon
