"""Enqueues on the caller's own database connection. Only the library that it comes from is imported."""

import inspect
from typing import Any

from jobyard.cancels import heeding_cancels
from jobyard.client.batches import Prepared
from jobyard.context import Running
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.jobs import Accepted
from jobyard.messages.replies import Reply

_CALL = "SELECT jobyard.try_enqueue(CAST({} AS text), CAST({} AS bigint))"

Values = tuple[str, int | None]


async def enqueue(jobs: list[Prepared]) -> Accepted:
    answer = _call(jobs)
    if inspect.isawaitable(answer):
        # The driver is the caller's, of whatever version.
        with heeding_cancels():
            answer = await answer
    return _accepted(answer, len(jobs))


def enqueue_sync(jobs: list[Prepared]) -> Accepted:
    answer = _call(jobs)
    if inspect.iscoroutine(answer):
        answer.close()
        raise Invalid("conn is an async connection: use `await job_type.enqueue(...)`")
    return _accepted(answer, len(jobs))


def _call(jobs: list[Prepared]) -> Any:
    """The function's answer, or for an async connection, a coroutine that gives it."""
    conn: Any = jobs[0].conn
    parent = Running.host()
    array = "[" + b",".join(job.json for job in jobs).decode() + "]"
    values: Values = array, parent.lease.job_id if parent else None
    libraries = {kind.__module__.partition(".")[0] for kind in type(conn).__mro__}
    if "asyncpg" in libraries:
        return conn.fetchval(_CALL.format("$1", "$2"), *values)
    if "sqlalchemy" in libraries and hasattr(conn, "scalar"):
        from sqlalchemy import text

        return conn.scalar(text(_CALL.format(":a", ":b")), dict(zip("ab", values, strict=True)))
    if "psycopg" in libraries:
        return _on_psycopg(conn, values)
    if "django" in libraries:
        return _on_cursor(conn.cursor(), values)
    raise Invalid(
        f"conn takes an asyncpg, psycopg 3, Django or SQLAlchemy connection, not {type(conn).__name__}"
    )


def _on_psycopg(conn: Any, values: Values) -> Any:
    import psycopg
    from psycopg.rows import tuple_row

    # A cursor of its own kind, whatever row and cursor factories the connection has.
    if isinstance(conn, psycopg.AsyncConnection):
        return _on_async_cursor(psycopg.AsyncCursor(conn, row_factory=tuple_row), values)
    return _on_cursor(psycopg.Cursor(conn, row_factory=tuple_row), values)


def _on_cursor(cursor: Any, values: Values) -> Any:
    with cursor:
        cursor.execute(_CALL.format("%s", "%s"), values)
        return cursor.fetchone()[0]


async def _on_async_cursor(cursor: Any, values: Values) -> Any:
    async with cursor:
        await cursor.execute(_CALL.format("%s", "%s"), values)
        return (await cursor.fetchone())[0]


def _accepted(answer: str, count: int) -> Accepted:
    reply = decode(answer, Reply[Accepted])
    if reply.error and count == 1:
        reply.error.message = reply.error.message.removeprefix("jobs[0]: ")
    return reply.unwrap()
