"""Finds the newest jobs that match a filter, and counts them, without walking through the history."""

from typing import NamedTuple

from asyncpg import Connection

from jobyard.messages.api import JobQuery
from jobyard.messages.jobs import JobFilter
from jobyard_server.database.planner import Step, avoiding
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where

sql = Statements(__file__)

_HIGHEST_ID = 2**53
_RECENT_JOBS = 50_000
_UNFINISHED = "state IN ('waiting', 'running')"
# The likeliest to leave few jobs come first.
_INDEXED = ("parent", "key", "content_name", "task_id", "reason", "state", "started_by", "tenant", "queue")


class Count(NamedTuple):
    jobs: int
    is_all: bool = True


async def newest(connection: Connection, where: Where, query: JobQuery, most: int) -> list[int]:
    """`where` must hold all of the query but its cursor."""

    async def read(part: str, lowest: int, highest: int, order: str = "id", id: str = "id") -> list[int]:
        statement = sql.newest.filled(where=f"{where} AND {part}", order=order, id=id)
        rows = await statement.rows(connection, lowest=lowest, highest=highest, most=most, **where.values)
        return [row["id"] for row in rows]

    below_cursor = query.cursor - 1 if query.cursor else _HIGHEST_ID
    # A job that ended before some time was also created before it.
    span = await sql.finished_ids.row(connection, since=query.since, until=query.until or query.before)
    assert span
    lowest, highest = span["lowest"] or _HIGHEST_ID, min(span["highest"] or 0, below_cursor)
    # PostgreSQL takes matches to be spread evenly, so it would walk the whole history to reach old ones. The
    # order steers it: to the index of a column that has one value, or else, if the recent jobs do not fill
    # the page, to gathering all the matches.
    if column := next((each for each in _INDEXED if each in where.pinned), None):
        found = await read(_finished(query), lowest, highest, f"{column} DESC, id")
    else:
        recent = max(highest - _RECENT_JOBS, lowest)
        found = await read(_finished(query), recent, highest)
        if len(found) < most and recent > lowest:
            steps = _poor_steps(query, stops_early=False)
            async with avoiding(connection, *steps):
                # Without the second sum, PostgreSQL would walk all the ids in place of the table.
                found += await read(_by_end(query), lowest, recent - 1, "id + 0", "id + 0" if steps else "id")
    found += await read(_UNFINISHED, found[-1] if len(found) >= most else 0, below_cursor)
    return sorted(found, reverse=True)[:most]


async def count(
    connection: Connection, where: Where, wanted: JobFilter, most_finished: int | None = None
) -> Count:
    """`where` must hold all of the filter."""

    async def read(part: str, most: int | None) -> int:
        statement = sql.count.filled(where=f"{where} AND {part}")
        return int(await statement.value(connection, most=most, **where.values))

    unfinished = await read(_UNFINISHED, None)
    async with avoiding(connection, *_poor_steps(wanted, stops_early=bool(most_finished))):
        finished = await read(_by_end(wanted), most_finished and most_finished + 1)
    if most_finished and finished > most_finished:
        return Count(unfinished // 1000 * 1000 + most_finished, is_all=False)
    return Count(unfinished + finished)


def _finished(wanted: JobFilter) -> str:
    """It repeats the filter's times in a form that PostgreSQL can estimate."""
    bounds = {"finished_at >= $after": wanted.after, "finished_at < $before": wanted.before}
    return " AND ".join(["state NOT IN ('waiting', 'running')", *(each for each in bounds if bounds[each])])


def _by_end(wanted: JobFilter) -> str:
    """The index of jobs' ends leads with the app and the type, so this names them all."""
    of_any_type = " AND (app, type) IN (SELECT app, name FROM jobyard.definitions WHERE kind = 'type')"
    return _finished(wanted) + (of_any_type if wanted.after or wanted.before else "")


def _poor_steps(wanted: JobFilter, *, stops_early: bool) -> list[Step]:
    """Jobs that ended together lie together. PostgreSQL would expect to meet them all over the table."""
    if not (wanted.after or wanted.before or wanted.error_group):
        return []
    # A bitmap holds all of a long span before its first job is counted. Labels have no other kind of index.
    return ["seqscan", "bitmapscan"] if stops_early and not wanted.labels else ["seqscan"]
