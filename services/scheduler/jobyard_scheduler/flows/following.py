"""Tells flows that their children have ended, or been retried."""

from collections import defaultdict

from msgspec.structs import replace

from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows import rules
from jobyard_scheduler.flows.changes import Child
from jobyard_scheduler.jobs.actions import allowed_actions, who_canceled
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Finished
from jobyard_scheduler.jobs.transitions import stop_of, stopped, unreserved
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

# By its unique key, one job can be the child of any number of calls. Each gets a copy of its result.
MOST_SHARES = 200


async def follow_children(turn: Turn) -> None:
    moved = turn.state.flows.moved_children
    while ids := sorted(moved - turn.flows.left_for_later):
        jobs = {job.id: job for job in await turn.load(ids)}
        for job in jobs.values():
            if not (job.is_child or isinstance(job.phase, Finished)):
                # It was there already when a flow came to wait for it.
                change(turn, job, replace(job, is_child=True))
        by_flow = await _rows_of(turn, ids, jobs)
        moved -= set(ids) - turn.flows.left_for_later
        for flow in await turn.load(by_flow):
            flow, children = turn.jobs.get(flow.id) or flow, by_flow[flow.id]
            own_jobs = (turn.jobs.get(each.job_id or 0) or jobs.get(each.job_id or 0) for each in children)
            rows = zip(children, own_jobs, strict=True)
            if shifts := [(was, now) for was, job in rows if (now := _follow(turn, flow, was, job))]:
                shift_children(turn, flow, shifts)


def shift_children(turn: Turn, flow: Job, shifts: list[tuple[Child, Child]], next: int | None = None) -> None:
    turn.flows.children.update((now.key, now) for _, now in shifts)
    if flow.flow and flow.flow.children:
        change(turn, flow, rules.after_children(flow, shifts, turn, next))


def cancel_child(turn: Turn, job: Job, flow: Job) -> None:
    """One that runs and is not cancelable is left to end, or to be canceled when it next waits."""
    if not stop_of(job) and "cancel" in allowed_actions(unreserved(job, turn.now), turn.catalog):
        by = flow.cancel["by"] if flow.cancel else f"job {flow.id}"
        cancel = who_canceled(job, by, f"its flow, job {flow.id}, has ended as {flow.state}", turn)
        change(turn, job, stopped(replace(job, cancel=job.cancel or cancel), turn, "canceled"))


async def _rows_of(turn: Turn, ids: list[int], jobs: dict[int, Job]) -> dict[int, list[Child]]:
    """By flow: each job's own row, and some of the other rows that wait for its end."""
    over = {each for each in ids if each not in jobs or isinstance(jobs[each].phase, Finished)}
    most, wanted = max(MOST_SHARES // len(ids), 2), set(ids)
    found = await sql.of_jobs.rows(await turn.connection(), ids=ids, over=list(over), most=most)
    rows = {(row[0], row[1], row[2]): Child(*row) for row in found}
    shares: defaultdict[int | None, int] = defaultdict(int)
    for child in rows.values():
        shares[child.job_id] += not child.is_own
    by_flow: defaultdict[int, list[Child]] = defaultdict(list)
    for child in (rows | turn.flows.children).values():
        if child.job_id in wanted and (child.is_own or (child.state == "open" and child.job_id in over)):
            shares[child.job_id] += not (child.is_own or child.key in rows)
            if child.is_own or child.key in rows or shares[child.job_id] <= most:
                by_flow[child.flow_id].append(child)
    turn.flows.left_for_later.update(each for each, count in shares.items() if each and count >= most)
    return by_flow


def _follow(turn: Turn, parent: Job, child: Child, job: Job | None) -> Child | None:
    """The child's row anew, or None if that stays as it is."""
    flow, is_open = parent.flow, child.state == "open"
    if not job:
        return (
            child._replace(state="canceled", reason="deleted", error="the job is gone") if is_open else None
        )
    if not (flow and flow.children):
        return None
    # Only its own flow waits for its undo too, or ended flows could wait for each other for ever.
    if rules.is_over(job) if child.is_own else isinstance(job.phase, Finished):
        is_mended = job.state == "completed" and job.id in flow.undo_failed
        ending = child._replace(state=job.state, reason=job.reason, error=job.error)
        return ending if is_open or is_mended else None
    if is_open and flow.children.is_stopping:
        cancel_child(turn, job, parent)
    # A child that is retried by hand counts anew, if its flow still waits for that call's children.
    is_awaited = flow.has_children and not flow.winds_down and child.position == flow.children.position
    if is_awaited and not is_open and child.number < flow.children.next:
        return child._replace(state="open", reason=None, error=None)
    return None
