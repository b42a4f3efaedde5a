"""Finds the newest jobs that match a filter, without walking through the history."""

from asyncpg import Connection

from jobyard.messages.api import JobQuery
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where

sql = Statements(__file__)

_HIGHEST_ID = 2**53
_RECENT_JOBS = 50_000
_FINISHED = "state NOT IN ('waiting', 'running')"
# The likeliest to leave few jobs come first.
_INDEXED = ("key", "content_name", "task_id", "reason", "state", "started_by", "tenant", "queue")


async def newest(connection: Connection, where: Where, query: JobQuery, most: int) -> list[int]:
    """`where` must hold all of the query but its cursor."""

    async def read(part: str, lowest: int, highest: int, order: str = "id") -> list[int]:
        statement = sql.newest.filled(where=f"{where} AND {part}", order=order)
        rows = await statement.rows(connection, lowest=lowest, highest=highest, most=most, **where.values)
        return [row["id"] for row in rows]

    below_cursor = query.cursor - 1 if query.cursor else _HIGHEST_ID
    span = await sql.finished_ids.row(connection, since=query.since, until=query.until)
    assert span
    lowest, highest = span["lowest"] or _HIGHEST_ID, min(span["highest"] or 0, below_cursor)
    # PostgreSQL takes matches to be spread evenly, so it would walk the whole history to reach old ones. The
    # order steers it: to the index of a column that has one value, or else, if the recent jobs do not fill
    # the page, to gathering all the matches.
    if column := next((each for each in _INDEXED if each in where.pinned), None):
        found = await read(_FINISHED, lowest, highest, f"{column} DESC, id")
    else:
        recent = max(highest - _RECENT_JOBS, lowest)
        found = await read(_FINISHED, recent, highest)
        if len(found) < most and recent > lowest:
            found += await read(_FINISHED, lowest, recent - 1, "id + 0")
    found += await read(
        "state IN ('waiting', 'running')", found[-1] if len(found) >= most else 0, below_cursor
    )
    return sorted(found, reverse=True)[:most]
