"""Reads jobs, and shapes their rows as the API shows them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from asyncpg import Connection, Record
from msgspec import Raw

from jobyard import limits
from jobyard.messages.api import (
    Cancellation,
    Job,
    JobQuery,
    JobSummary,
    PastAction,
    PastAttempt,
    Progress,
    SentMail,
)
from jobyard.messages.codec import convert, decode
from jobyard.messages.commands import args_checksum
from jobyard.messages.fields import name_in
from jobyard.messages.jobs import JobFilter
from jobyard.messages.settings import SYSTEM
from jobyard_server.catalog.system_app import SEND_MAIL, mail_labels
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where
from jobyard_server.reading import details, flow_details, job_search
from jobyard_server.situation import Situation

sql = Statements(__file__)

_AS_STORED = (
    "id", "uuid", "app", "type", "task", "state", "description", "content", "priority", "attempt",
    "attempts", "server", "queue", "key", "tenant", "owner", "created_at", "run_at", "deadline", "started_at",
    "finished_at", "lane_tenant",
)  # fmt: skip
_FAILED = ("failed", "timed_out")
_MAIL_STATES: dict[str, Literal["waiting", "sent"]] = {
    "waiting": "waiting",
    "running": "waiting",
    "completed": "sent",
}
_AVERAGES = ("average_queue_seconds", "average_run_seconds")


class Viewer(Protocol):
    """Whoever reads: a token, or an app's client."""

    @property
    def sees_all_tenants(self) -> bool: ...

    def sees_app(self, app: str) -> bool: ...

    def jobs(self) -> Where:
        """The jobs that it may see."""


def next_cursor(ids: list[int], shown: int) -> str | None:
    return str(ids[shown - 1]) if len(ids) > shown else None


async def visible_among(connection: Connection, caller: Viewer, ids: Iterable[int]) -> dict[int, str]:
    """The app of each of these jobs that exists and that the caller may see, by ascending id."""
    scope = caller.jobs()
    rows = await sql.visible.filled(where=str(scope)).rows(connection, ids=list(ids), **scope.values)
    return {row["id"]: row["app"] for row in rows}


@dataclass
class JobReader:
    """Jobs come in the order of the ids given, which the caller must be allowed to see."""

    connection: Connection
    situation: Situation
    caller: Viewer

    async def page_and_one(self, query: JobQuery) -> list[int]:
        """The one id beyond the page shows that there is a next page."""
        where = await self.situation.narrowed(self.connection, self.caller.jobs(), query)
        return await job_search.newest(self.connection, where, query, query.limit + 1)

    async def count(self, wanted: JobFilter) -> int:
        where = await self.situation.narrowed(self.connection, self.caller.jobs(), wanted)
        return (await job_search.count(self.connection, where, wanted)).jobs

    async def summaries(self, ids: list[int]) -> list[JobSummary]:
        rows = await sql.summaries.rows(self.connection, ids=ids) if ids else []
        await self.situation.read_starts(self.connection, rows)
        hidden = await self._hidden_relatives(rows)
        return [JobSummary(**self._fields(row, hidden)) for row in rows]

    async def whole_jobs(self, ids: list[int], most_bytes: int = limits.BATCH_BYTES) -> list[Job]:
        """As many of them, from the first, as fit in one answer."""
        jobs: list[Job] = []
        size = 0
        rows = {row["id"]: row for row in await sql.summaries.rows(self.connection, ids=ids)}
        await self.situation.read_starts(self.connection, rows.values())
        hidden = await self._hidden_relatives(rows.values())
        mail = await self._mail_about(rows.values())
        async for heavy in sql.heavy_parts.stream(self.connection, 50, ids=ids):
            row, result = rows[heavy["id"]], heavy["result"] or b"null"
            history = _history(row, heavy["attempts"])
            jobs.append(
                Job(
                    **self._fields(row, hidden),
                    args=Raw(heavy["args"]),
                    args_checksum=args_checksum(heavy["args"]),
                    result=Raw(result),
                    history=history,
                    actions=_actions(heavy["actions"]),
                    mail=mail.get(row["id"], []),
                )
            )
            size += len(heavy["args"]) + len(result) + sum(len(past.traceback or "") for past in history)
            if size > most_bytes:
                break
        return jobs

    async def _mail_about(self, rows: Iterable[Record]) -> dict[int, list[SentMail]]:
        """By job. Mail tells of a cancel, or of the failed run that paused or suspended a task."""
        told_of = [
            row["id"]
            for row in rows
            if (row["cancel"] or {}).get("notified") or (row["task_id"] and row["state"] in _FAILED)
        ]
        if not told_of:
            return {}
        labels, found = list(map(mail_labels, told_of)), defaultdict(list)
        for row in await sql.mail.rows(self.connection, app=SYSTEM, type=SEND_MAIL, labels=labels):
            mail = SentMail(state=_MAIL_STATES.get(row["state"], "failed"))
            if self.caller.sees_app(SYSTEM):
                mail.job, mail.to, mail.error = row["id"], decode(row["args"], dict).get("to"), row["error"]
            found[told_of[labels.index(row["labels"])]].append(mail)
        return found

    async def _hidden_relatives(self, rows: Iterable[Record]) -> set[int]:
        """Of the other jobs that these name, those that the caller may not see."""
        named: set[int | None] = set()
        for row in rows:
            first = row["first_in_lane"]
            named.update(row["depends_on"], (row["parent"], row["duplicate_of"], first and first["id"]))
        if not (ids := list(named - {None})):
            return set()
        visible = self.caller.jobs()
        statement = sql.hidden.filled(visible=str(visible))
        return {row["id"] for row in await statement.rows(self.connection, ids=ids, **visible.values)}

    def _fields(self, row: Record, hidden: set[int]) -> dict[str, Any]:
        reason, now = self.situation.reason(row), self.situation.now
        waited, ran = details.queue_seconds(row, now), details.run_seconds(row, now)
        # A type's averages are made of every tenant's jobs. A task has one tenant.
        has_averages = self.caller.sees_all_tenants or row["task_id"]
        averages = {name: row[name] if has_averages else None for name in _AVERAGES}
        so_far, usual = {
            "waiting": (waited, averages["average_queue_seconds"]),
            "running": (ran, averages["average_run_seconds"]),
        }.get(row["state"], (None, None))
        late_seconds = so_far - usual if so_far is not None and usual is not None and so_far > usual else None
        return {name: row[name] for name in _AS_STORED} | {
            **averages,
            "reason": reason,
            "error": details.error(row, hidden),
            "detail": details.detail(row, reason, self.situation, hidden),
            "parent": None if row["parent"] in hidden else row["parent"],
            "duplicate_of": None if row["duplicate_of"] in hidden else row["duplicate_of"],
            "depends_on": [each for each in row["depends_on"] if each not in hidden],
            "waits_for": [each for each in row["waits_for"] if each not in hidden],
            "active": row["state"] == "running" and not row["claiming"],
            "blocking": row["lane_role"] == "blocking",
            "paused": row["state"] == "waiting" and row["paused"],
            "late": late_seconds is not None,
            "late_seconds": late_seconds,
            "labels": row["labels"] or {},
            "progress": None
            if row["progress"] is None
            else Progress(row["progress"], row["progress_message"]),
            "slots": row["slots"] if row["slots"] >= 0 else row["slots_taken"],
            "obstacle_to_retry": details.obstacle_to_retry(row, self.situation),
            "queue_state": details.queue_state(row),
            "started_by": name_in(row["started_by"]),
            "unique": row["unique_key"],
            "cancel": row["cancel"] and convert(row["cancel"], Cancellation),
            "queue_seconds": waited,
            "run_seconds": ran,
            "flow": flow_details.flow_summary(row, now),
        }


def _history(row: Record, earlier: list[dict[str, Any]] | None) -> list[PastAttempt]:
    history = convert(earlier or [], list[PastAttempt])
    if row["state"] in ("running", "completed"):
        shared = {name: row[name] for name in ("attempt", "server", "started_at", "finished_at")}
        number = history[-1].number + 1 if history else 1
        outcome = "completed" if row["finished_at"] else None
        history.append(PastAttempt(**shared, number=number, outcome=outcome))
    return history


def _actions(records: list[dict[str, Any]] | None) -> list[PastAction]:
    return [convert(record | {"by": name_in(record["by"])}, PastAction) for record in records or ()]
