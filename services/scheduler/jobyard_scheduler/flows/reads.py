"""Answers what an executor asks of a flow in order to replay it. It reads outside any turn."""

from typing import cast

from asyncpg import Connection, Record
from msgspec import Raw
from nats.aio.msg import Msg

from jobyard import limits
from jobyard.errors import NotFound
from jobyard.messages.codec import decode
from jobyard.messages.flows import (
    AnyRead,
    ReadCalls,
    ReadSignal,
    Stored,
    StoredCall,
    StoredChild,
    StoredSignal,
)
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_MOST_ROWS = 2_000
# It leaves room for 10,000 positions that are passed over.
_MOST_BYTES = limits.MESSAGE_BYTES - 60_000


async def answer_read(database: Database, app: str, message: Msg) -> Stored:
    request = decode(message.data, cast(type[AnyRead], AnyRead))
    async with database.by_index() as connection:
        return await read(connection, app, request)


async def read(connection: Connection, app: str, request: AnyRead) -> Stored:
    if not (job := await sql.job.row(connection, app=app, job_id=request.job_id)):
        raise NotFound(f"app {app} has no job {request.job_id}")
    if isinstance(request, ReadSignal):
        row = await sql.signal.row(
            connection, job_id=request.job_id, names=request.signals, until=request.until
        )
        signal = StoredSignal(row["id"], row["name"], Raw(row["value"])) if row else None
        # By the time before the read, so that no signal which came in time is missed.
        return Stored(signal=signal, timed_out=request.until is not None and request.until <= job["now"])
    page = {
        "job_id": request.job_id,
        "position": request.position,
        "most": _MOST_ROWS,
        "most_bytes": _MOST_BYTES,
    }
    if not isinstance(request, ReadCalls):
        children = await sql.children.rows(connection, first=request.first, **page)
        return Stored(children=list(map(_child_of, children)))
    rows, flow = await sql.calls.rows(connection, **page), job["flow"] or {}
    return Stored(
        calls=list(map(_call_of, rows)),
        more=bool(rows) and rows[-1]["position"] < rows[-1]["last"],
        passed_over=flow.get("passed_over", []),
        restarts=flow.get("restarts", 0),
    )


def _call_of(row: Record) -> StoredCall:
    is_open = row["kind"] == "wait_for" and not row["finished_at"]
    return StoredCall(
        row["position"],
        row["kind"],
        row["name"],
        open=is_open,
        value=Raw(row["value"] or b"null"),
        error_type=row["error_type"],
        error=row["call_error"],
        signals=row["signals"] or [],
        until=row["until"] if is_open else None,
        counts=row["counts"] or {},
        child=_child_of(row) if row["id"] else None,
    )


def _child_of(row: Record) -> StoredChild:
    return StoredChild(
        row["id"], row["type"], row["state"], row["reason"], row["error"], Raw(row["result"] or b"null")
    )
