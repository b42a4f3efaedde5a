"""Reads a flow's calls and signals, and shapes their rows as the API shows them."""

from collections.abc import AsyncIterable, Iterable
from dataclasses import dataclass

from asyncpg import Connection, Record
from msgspec import Raw
from msgspec.structs import replace

from jobyard import limits
from jobyard.messages.api import JobSummary, Page
from jobyard.messages.fields import name_in
from jobyard.messages.steps import KeptSignal, Step, StepJob, StepState
from jobyard.names import quoted
from jobyard_server.database.statements import Statements
from jobyard_server.reading.flow_details import child_counts
from jobyard_server.reading.job_views import JobReader, Viewer

sql = Statements(__file__)

_WHOLE = 2**30


@dataclass
class FlowReader:
    """The caller must be allowed to see the job."""

    jobs: JobReader
    job: JobSummary
    value_chars: int = _WHOLE
    """For a page, which shows only the start of a long value. What is cut is no longer JSON."""

    async def steps(self, positions: Iterable[int]) -> list[Step]:
        """As many of them, from the first, as fit in one answer."""
        if not (positions := list(positions)):
            return []
        visible = self.jobs.caller.jobs()
        rows = sql.steps.filled(visible=str(visible)).stream(
            self.jobs.connection,
            50,
            job_id=self.job.id,
            positions=positions,
            value_chars=self.value_chars,
            **visible.values,
        )
        return [self._step(row) for row in await _fitting(rows)]

    async def signals(self, first_id: int, most: int) -> Page[KeptSignal]:
        """Oldest first."""
        connection = self.jobs.connection
        found = await sql.signal_ids.rows(connection, job_id=self.job.id, first_id=first_id, most=most + 1)
        ids = [row["id"] for row in found]
        rows = await _fitting(
            sql.signals.stream(
                connection, 50, job_id=self.job.id, ids=ids[:most], value_chars=self.value_chars
            )
        )
        return Page(list(map(_signal, rows)), str(ids[len(rows)]) if len(ids) > len(rows) else None)

    def _step(self, row: Record) -> Step:
        # Once retention has deleted a child, nothing says whose it was.
        is_shown = self.jobs.caller.sees_all_tenants if row["is_visible"] is None else row["is_visible"]
        job = row["child_type"] and StepJob(
            id=row["child_id"] if is_shown else None,
            type=row["child_type"],
            state=row["child_state"],
            error=row["child_error"] if is_shown else None,
        )
        state, has_children = self._state(row), row["kind"] != "undo" and row["children"] is not None
        step = Step(
            **{name: row[name] for name in ("position", "kind", "name", "started_at", "error_type", "error")},
            state=state,
            finished_at={"waiting": None, "interrupted": self.job.finished_at}.get(state, row["finished_at"]),
            until=row["finished_at"] if row["kind"] == "sleep" else row["until"],
            value=_raw(row["value"] if is_shown or not job else None),
            signals=row["signals"] or [],
            schema=Raw(row["schema"] or b"null"),
            children=child_counts(row["children"], row["counts"]) if has_children else None,
            job=job,
            differs=self.job.reason == "changed" and bool(row["differs"]),
        )
        return _timed_out(step) if self._has_ended_after_timeout(step) else step

    def _has_ended_after_timeout(self, step: Step) -> bool:
        """A timeout is stored only once the handler makes a further call."""
        if (step.kind, step.state) != ("wait_for", "interrupted") or not (step.until and step.finished_at):
            return False
        return step.until <= step.finished_at and self.job.state in ("completed", "failed", "skipped")

    def _state(self, row: Record) -> StepState:
        if row["error_type"]:
            return "failed"
        sleeps_on = row["kind"] == "sleep" and row["finished_at"] > (
            self.job.finished_at or self.jobs.situation.now
        )
        if sleeps_on or not row["finished_at"]:
            return "interrupted" if self.job.finished_at else "waiting"
        return "failed" if row["kind"] == "run" and row["child_state"] != "completed" else "completed"


async def unfinished_children(
    connection: Connection, caller: Viewer, job_id: int, position: int, most: int
) -> list[int]:
    """The first of a call's that the caller may see."""
    visible = caller.jobs()
    statement = sql.unfinished_children.filled(visible=str(visible))
    rows = await statement.rows(connection, job_id=job_id, position=position, most=most, **visible.values)
    return [row["id"] for row in rows]


async def _fitting(rows: AsyncIterable[Record]) -> list[Record]:
    kept, size = [], 0
    async for row in rows:
        kept.append(row)
        size += len(row["value"] or "") + len(row["error"] or "")
        if size > limits.BATCH_BYTES:
            break
    return kept


def _timed_out(step: Step) -> Step:
    error = f"no signal {quoted(step.name)} came in time"
    return replace(step, state="failed", finished_at=step.until, error_type="TimeoutError", error=error)


def _signal(row: Record) -> KeptSignal:
    stored = {name: row[name] for name in ("id", "name", "state", "at", "error")}
    return KeptSignal(**stored, by=name_in(row["by"]), value=_raw(row["value"]))


def _raw(text: str | None) -> Raw:
    return Raw((text or "null").encode())
