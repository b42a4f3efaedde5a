"""Reads jobs, and shapes their rows as the API shows them."""

from typing import Any

from asyncpg import Connection, Record
from msgspec import Raw

from jobyard import limits
from jobyard.messages.api import Cancellation, Job, JobSummary, PastAttempt, Progress
from jobyard.messages.codec import convert
from jobyard.messages.fields import name_in
from jobyard.service.filters import Where
from jobyard.service.statements import Statements
from jobyard_overview.situation import Situation

sql = Statements(__file__)

_AS_STORED = (
    "id", "uuid", "app", "type", "task", "state", "description", "content", "parent", "priority", "error",
    "attempt", "attempts", "server", "slots", "queue", "key", "tenant", "owner", "duplicate_of", "created_at",
    "run_at", "deadline", "started_at", "finished_at", "average_queue_seconds", "average_run_seconds",
)  # fmt: skip


async def rows_by_id(connection: Connection, ids: list[int]) -> list[Record]:
    """Without arguments, results and history, in the order of `ids`."""
    return await sql.summaries.rows(connection, ids=ids) if ids else []


async def newest_ids(connection: Connection, where: Where, most: int) -> list[int]:
    rows = await sql.newest.filled(where=str(where)).rows(connection, most=most, **where.values)
    return [row["id"] for row in rows]


async def whole_jobs(connection: Connection, rows: list[Record], situation: Situation) -> list[Job]:
    """As many of the jobs, from the first, as fit in one answer."""
    jobs: list[Job] = []
    size = 0
    by_id = {row["id"]: row for row in rows}
    async for heavy in sql.heavy_parts.stream(connection, ids=list(by_id)):
        row, result = by_id[heavy["id"]], heavy["result"] or b"null"
        history = _history(row, heavy["attempts"])
        jobs.append(
            Job(**_fields(row, situation), args=Raw(heavy["args"]), result=Raw(result), history=history)
        )
        size += len(heavy["args"]) + len(result) + sum(len(past.traceback or "") for past in history)
        if size > limits.BATCH_BYTES:
            break
    return jobs


def summary(row: Record, situation: Situation) -> JobSummary:
    return JobSummary(**_fields(row, situation))


def _fields(row: Record, situation: Situation) -> dict[str, Any]:
    reason = situation.reason(row)
    waited, ran = situation.queue_seconds(row), situation.run_seconds(row)
    so_far, usual = {
        "waiting": (waited, row["average_queue_seconds"]),
        "running": (ran, row["average_run_seconds"]),
    }.get(row["state"], (None, None))
    late_seconds = so_far - usual if so_far is not None and usual is not None and so_far > usual else None
    return {name: row[name] for name in _AS_STORED} | {
        "reason": reason,
        "detail": situation.detail(row, reason),
        "active": row["state"] == "running",
        "blocking": False,
        "late": late_seconds is not None,
        "late_seconds": late_seconds,
        "labels": row["labels"] or {},
        "progress": None if row["progress"] is None else Progress(row["progress"], row["progress_message"]),
        "queue_state": None,
        "depends_on": [],
        "started_by": name_in(row["started_by"]),
        "unique": row["unique_key"],
        "cancel": row["cancel"] and convert(row["cancel"], Cancellation),
        "queue_seconds": waited,
        "run_seconds": ran,
    }


def _history(row: Record, earlier: list[dict[str, Any]] | None) -> list[PastAttempt]:
    history = convert(earlier or [], list[PastAttempt])
    if row["state"] in ("running", "completed"):
        shared = {name: row[name] for name in ("attempt", "server", "started_at", "finished_at")}
        history.append(PastAttempt(**shared, outcome="completed" if row["finished_at"] else None))
    return history
