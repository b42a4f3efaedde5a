"""Enqueues and signals on the caller's own database connection. Only its library is imported."""

import inspect
from typing import Any, NamedTuple

from jobyard.cancels import heeding_cancels
from jobyard.client.batches import Prepared
from jobyard.context import Running
from jobyard.errors import Invalid
from jobyard.messages.codec import decode, encode
from jobyard.messages.jobs import Accepted
from jobyard.messages.replies import Reply

_ENQUEUE = "SELECT jobyard.try_enqueue(CAST({} AS text), CAST({} AS bigint))"
_SIGNAL = "SELECT jobyard.try_signal(CAST({} AS text), CAST({} AS bigint), CAST({} AS text))"


class Query(NamedTuple):
    """A call of an SQL function that answers with a `Reply`."""

    conn: Any
    sql: str
    values: tuple[object, ...]

    def with_marks(self, mark: str) -> str:
        """`mark` is how the library writes a parameter, with {} for its number."""
        return self.sql.format(*map(mark.format, range(1, len(self.values) + 1)))


async def enqueue(jobs: list[Prepared]) -> Accepted:
    return _accepted(await _answer(_enqueuing(jobs)), len(jobs))


def enqueue_sync(jobs: list[Prepared]) -> Accepted:
    return _accepted(_answer_sync(_enqueuing(jobs), "job_type.enqueue"), len(jobs))


def signalling(conn: object, app: str, types: list[str], job_id: int, name: str, value: bytes) -> Query:
    """With `types`, the job must be of one of them."""
    request = encode({"app": app, "types": types or None, "name": name})
    return Query(conn, _SIGNAL, (value.decode(), job_id, request.decode()))


async def signal(query: Query) -> None:
    _accepted(await _answer(query), 1)


def signal_sync(query: Query) -> None:
    _accepted(_answer_sync(query, "job.signal"), 1)


def _enqueuing(jobs: list[Prepared]) -> Query:
    parent, array = Running.host(), "[" + b",".join(job.json for job in jobs).decode() + "]"
    return Query(jobs[0].conn, _ENQUEUE, (array, parent.lease.job_id if parent else None))


async def _answer(query: Query) -> Any:
    answer = _call(query)
    if inspect.isawaitable(answer):
        # The driver is the caller's, of whatever version.
        with heeding_cancels():
            answer = await answer
    return answer


def _answer_sync(query: Query, method: str) -> Any:
    answer = _call(query)
    if inspect.iscoroutine(answer):
        answer.close()
        raise Invalid(f"conn is an async connection: use `await {method}(...)`")
    return answer


def _call(query: Query) -> Any:
    """The function's answer, or for an async connection, a coroutine that gives it."""
    conn, _, values = query
    libraries = {kind.__module__.partition(".")[0] for kind in type(conn).__mro__}
    if "asyncpg" in libraries:
        return conn.fetchval(query.with_marks("${}"), *values)
    if "sqlalchemy" in libraries and hasattr(conn, "scalar"):
        from sqlalchemy import text

        return conn.scalar(
            text(query.with_marks(":v{}")), {f"v{n}": each for n, each in enumerate(values, 1)}
        )
    if "psycopg" in libraries:
        return _on_psycopg(conn, query)
    if "django" in libraries:
        return _on_cursor(conn.cursor(), query)
    raise Invalid(
        f"conn takes an asyncpg, psycopg 3, Django or SQLAlchemy connection, not {type(conn).__name__}"
    )


def _on_psycopg(conn: Any, query: Query) -> Any:
    import psycopg
    from psycopg.rows import tuple_row

    # A cursor of its own kind, whatever row and cursor factories the connection has.
    if isinstance(conn, psycopg.AsyncConnection):
        return _on_async_cursor(psycopg.AsyncCursor(conn, row_factory=tuple_row), query)
    return _on_cursor(psycopg.Cursor(conn, row_factory=tuple_row), query)


def _on_cursor(cursor: Any, query: Query) -> Any:
    with cursor:
        cursor.execute(query.with_marks("%s"), query.values)
        return cursor.fetchone()[0]


async def _on_async_cursor(cursor: Any, query: Query) -> Any:
    async with cursor:
        await cursor.execute(query.with_marks("%s"), query.values)
        return (await cursor.fetchone())[0]


def _accepted(answer: str, count: int) -> Accepted:
    reply = decode(answer, Reply[Accepted])
    if reply.error and count == 1:
        reply.error.message = reply.error.message.removeprefix("jobs[0]: ")
    return reply.unwrap()
