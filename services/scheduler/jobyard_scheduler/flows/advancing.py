"""Starts a flow's children, stops them when it has ended, and then starts its undo jobs.

This comes first in a turn, so the tables show all that it reads. What does not fit waits for the next turn.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from asyncpg import Record

from jobyard import limits
from jobyard.errors import Conflict
from jobyard.messages.codec import decode
from jobyard.messages.jobs import NewJob, Origin
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.pending import MOST_JOBS
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows import rules
from jobyard_scheduler.flows.changes import Child, ChildKey
from jobyard_scheduler.flows.deadlocks import origin_of_children
from jobyard_scheduler.flows.flow import Children
from jobyard_scheduler.flows.following import cancel_child, shift_children
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.admission import Admission
from jobyard_scheduler.jobs.admitting import prepare_admission
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.keys import keys_of_job
from jobyard_scheduler.jobs.retrying import retry
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def advance_flows(turn: Turn) -> None:
    if not (waiting := turn.state.flows.to_advance):
        return
    ids = [each for each in sorted(islice(waiting, MOST_JOBS // 4)) if turn.may_do(("flow", each))]
    await turn.connection()
    flows = await turn.load(ids)
    # These have been deleted. Any other flow leaves the set in `change`, once it has nothing more to do.
    waiting -= set(ids) - {job.id for job in flows}
    if flows and turn.work.broken == ("flow", flows[0].id):
        change(turn, flows[0], rules.set_aside(flows[0], turn))
    elif flows:
        await _go_through_children(turn, await _with_undo_jobs(turn, flows))


async def _with_undo_jobs(turn: Turn, flows: list[Job]) -> dict[int, Job]:
    """Gives the next undo job to each flow that has no children left."""
    jobs = {job.id: job for job in flows}
    below = {
        job.id: flow.children.position if flow.children and flow.has_begun_undo else flow.calls
        for job in flows
        if (flow := job.flow) and not flow.has_children
    }
    if below:
        for job_id, position in await sql.next_undo.over(await turn.connection(), list(below.items())):
            jobs[job_id] = change(turn, jobs[job_id], rules.with_undo_job(jobs[job_id], position))
    return jobs


async def _go_through_children(turn: Turn, flows: dict[int, Job]) -> None:
    spans, most = [_children_of(job) for job in flows.values()], max(MOST_JOBS // len(flows), 1)
    found = await sql.children.over(
        await turn.connection(),
        spans,
        flow_id=list(flows),
        below=[min(each.next + most, each.total) for each in spans],
        most_bytes=limits.BATCH_BYTES,
    )
    assert found, "a call has fewer children than it says"
    by_flow: defaultdict[int, list[Child]] = defaultdict(list)
    for row in found:
        by_flow[row["flow_id"]].append(Child(*row[: len(Child._fields)]))
    starter = await _starter_for(turn, flows, found)
    for flow_id, children in by_flow.items():
        job, span = turn.jobs.get(flow_id) or flows[flow_id], _children_of(flows[flow_id])
        # Its own flow may just have canceled it.
        if _children_of(job) == span and (span.is_stopping or not starter.must_wait(children)):
            act = starter.stop if span.is_stopping else starter.start
            shifts = [(was, now) for was in children if (now := act(job, was))]
            shift_children(turn, turn.jobs.get(flow_id) or job, shifts, children[-1].number + 1)


def _children_of(job: Job) -> Children:
    assert job.flow and job.flow.children
    return job.flow.children


async def _starter_for(turn: Turn, flows: dict[int, Job], found: list[Record]) -> "_Starter":
    own = (row["job_id"] for row in found if row["is_own"] and row["state"] != "completed")
    jobs = {job.id: job for job in await turn.load(own)}
    await turn.load_holders(job.unique(turn.catalog) for job in jobs.values())
    origins = {job.id: origin_of_children(turn.app, job) for job in flows.values()}
    new = {
        (row[0], row[1], row[2]): (decode(row["job"], NewJob), origins[row["flow_id"]])
        for row in found
        if row["job"] and not (row["is_own"] and row["job_id"] in jobs)
    }
    sent = [key for job, origin in new.values() for key in keys_of_job(turn.catalog, job, origin)]
    admission = await prepare_admission(turn, [job for job, _ in new.values()], sent, [])
    ids = await rows.sql.new_ids.value(turn.early_connection, count=len(new)) if new else []
    return _Starter(turn, admission, jobs, new, iter(ids))


@dataclass
class _Starter:
    """`start` and `stop` give a child's row anew, or None if that stays as it is."""

    turn: Turn
    admission: Admission
    own_jobs: dict[int, Job]
    new: dict[ChildKey, tuple[NewJob, Origin]]
    new_ids: Iterator[int]

    def must_wait(self, children: list[Child]) -> bool:
        """As a retry by hand does, until all dependents have heard of the ends so far."""
        jobs = filter(None, map(self._own_job, children)) if self.turn.state.unsettled else ()
        return any(job.awaited or job.broken for job in jobs)

    def start(self, _: Job, child: Child) -> Child | None:
        turn = self.turn
        if child.state in ("open", "completed"):
            return None
        if job := self._own_job(child):
            if rules.is_over(job) and job.state != "completed" and not rules.has_failed_undo(job):
                with suppress(Conflict):
                    retry(turn, job, keep_paused=False)
            job_id, is_own = job.id, True
        elif new := self.new.get(child.key):
            job_id = self.admission.adopt(*new, own_id := next(self.new_ids))
            is_own = job_id == own_id
        else:
            return None
        if not (is_own and (job := turn.jobs.get(job_id))) or rules.is_over(job):
            # It may have ended already, or have yet to learn that a flow waits for it.
            turn.state.flows.moved_children.add(job_id)
        return Child(*child.key, job_id, is_own, child.is_undo, "open")

    def stop(self, flow: Job, child: Child) -> Child | None:
        if child.state != "open":
            return None
        if job := self._own_job(child):
            cancel_child(self.turn, job, flow)
            return None
        # It is someone else's job, which the flow only ceases to wait for.
        return child._replace(job_id=None, is_own=False, state=None)

    def _own_job(self, child: Child) -> Job | None:
        job_id = child.job_id if child.is_own and child.job_id else 0
        return self.turn.jobs.get(job_id) or self.own_jobs.get(job_id)
