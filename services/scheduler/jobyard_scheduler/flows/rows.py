"""Writes what a turn has done to flows, and brings the flows that run up to date for a new owner."""

from datetime import datetime
from itertools import chain
from typing import NamedTuple

from asyncpg import Connection
from msgspec import json
from msgspec.structs import replace

from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.flow import Flow
from jobyard_scheduler.jobs.job import Job
from jobyard_server.database.statements import Statements, Writes

sql = Statements(__file__)


class _Amendment(NamedTuple):
    """To a call that is stored already."""

    job_id: int
    position: int
    finished_at: datetime | None
    counts: dict[str, int] | None


async def with_latest_steps(connection: Connection, leased: list[Job]) -> list[Job]:
    """A step does not write its job's row."""
    flows = {job.id: job.flow for job in leased if job.flow}
    for job_id, calls, size in await sql.last_calls.rows(connection, ids=list(flows)) if flows else ():
        flows[job_id] = replace(flows[job_id], calls=calls, size=size)
    return [replace(job, flow=flows[job.id]) if job.flow else job for job in leased]


def add_writes(writes: Writes, turn: Turn) -> None:
    changes = turn.flows
    if changes.changed:
        _add_calls(writes, turn)
    writes.add_any(sql.add_children, list(changes.new_children.values()))
    if children := list(changes.children.values()):
        results = [
            turn.results.get(each.job_id or 0) if each.state == "completed" else None for each in children
        ]
        writes.add(sql.shift_children, children, result=results)
    writes.add_any(sql.add_signals, list(chain.from_iterable(changes.signals.values())))
    writes.add_any(sql.use_signals, changes.used_signals)


def _add_calls(writes: Writes, turn: Turn) -> None:
    """What is forgotten, and how a wait has gone on, follows from each flow before and after the turn."""
    calls, amended, kept = dict(turn.flows.calls), dict[tuple[int, int], _Amendment](), {}
    for child in turn.flows.children.values():
        if child.is_undo and child.state:
            amended[child.key[:2]] = _Amendment(*child.key[:2], None, {child.state: 1})
    for job_id in turn.flows.changed:
        stored, flow = turn.stored[job_id], turn.jobs[job_id].flow
        was = (stored and stored.flow) or Flow()
        assert flow
        if flow.restarts != was.restarts or (was.signals and not flow.signals and flow.calls == was.calls):
            kept[job_id] = flow.calls
        if (children := flow.children) and children != was.children and not flow.has_begun_undo:
            ended_at = turn.now if children.are_over else None
            amended[job_id, children.position] = _Amendment(
                job_id, children.position, ended_at, children.counts
            )
        elif flow.wait == "sleep" and flow.until != was.until:
            amended[job_id, flow.calls - 1] = _Amendment(job_id, flow.calls - 1, flow.until, None)
    for key in amended.keys() & calls.keys():
        calls[key] = calls[key]._replace(**amended.pop(key)._asdict())
    if rows := [row for row in calls.values() if row.position < _rows_of(turn.jobs[row.job_id].flow)]:
        writes.add(
            sql.add_calls, rows, signals=[json.encode(row.signals) if row.signals else None for row in rows]
        )
    writes.add_any(
        sql.amend_calls, [each for each in amended.values() if each.position < kept.get(each.job_id, 1 << 30)]
    )
    writes.add_any(sql.forget_calls, list(kept.items()))


def _rows_of(flow: Flow | None) -> int:
    return flow.calls + bool(flow.signals) if flow else 0
