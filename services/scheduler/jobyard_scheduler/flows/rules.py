"""What a durable call, a signal or a child's end means for a flow."""

from collections import Counter
from datetime import datetime, timedelta

from msgspec.structs import replace

from jobyard import limits
from jobyard.durations import LONGEST
from jobyard.errors import Conflict, Invalid, TooLarge
from jobyard.messages.flows import Call
from jobyard.messages.leases import Outcome
from jobyard.values import check_value, storable
from jobyard_scheduler.flows.changes import CallRow, Child
from jobyard_scheduler.flows.flow import Changed, Children, Flow
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import EndedAttempt, Finished, Held, Ready
from jobyard_scheduler.jobs.transitions import Moment, ended, stop_of, waiting
from jobyard_scheduler.lanes.rules import role_after_end
from jobyard_server.catalog.catalog import Catalog

MAKES_JOBS = ("run", "run_all", "undo")
WINDS_DOWN = "its children have yet to stop, or its undo jobs to run"

# Calls


def check_call(job: Job, flow: Flow, call: Call) -> None:
    """Refuses a new call that is out of order or past a limit. A repeated call is not checked."""
    if isinstance(job.phase, Finished):
        raise Conflict(f"job {job.id} has been deleted")
    if call.position > flow.calls:
        raise Invalid(f"position: the flow's next call is at {flow.calls}, not {call.position}")
    if flow.has_children:
        raise Invalid("after a call that makes children, end the attempt with the outcome `wait`")
    if flow.calls >= limits.FLOW_CALLS:
        raise TooLarge(f"a flow makes at most {limits.FLOW_CALLS:,} durable calls: split it into children")
    for name, value in (("value", call.value), ("schema", call.schema)):
        if value:
            check_value(bytes(value), name)
    if flow.size + _size_of(call) > limits.FLOW_BYTES:
        raise TooLarge(
            "it would take the flow past its limit of 32 MiB of stored values: store them elsewhere"
        )
    if call.error_type:
        return
    if call.kind == "wait_for" and not call.signals:
        raise Invalid("signals: give at least one name")
    if (jobs := call.first + len(call.jobs)) > limits.CHILDREN:
        raise TooLarge(f"a call makes at most {limits.CHILDREN:,} children: split it into several")
    if call.kind != "run_all" and jobs != (wanted := int(call.kind in MAKES_JOBS)):
        raise Invalid(f"jobs: give {'one' if wanted else 'none'} with a call of the kind {call.kind}")


def after_call(job: Job, call: Call, now: datetime, release: str, has_signal: bool) -> tuple[Job, CallRow]:
    """`has_signal` says whether one has come already, for a call that begins to wait for it."""
    was = job.flow or Flow()
    flow = replace(
        was,
        calls=was.calls + 1,
        size=was.size + _size_of(call),
        release=release,
        passed_over=call.passed_over,
        wait=None,
        until=None,
        signals=[],
        children=None,
    )
    began = now - timedelta(seconds=call.seconds)
    row = CallRow(job.id, was.calls, flow.size, began, now, call.kind, call.name, signals=tuple(call.signals))
    if call.error_type:
        row = row._replace(error_type=call.error_type, error=storable(call.error or "", limits.ERROR_CHARS))
    elif call.kind == "sleep":
        flow = replace(flow, wait="sleep", until=_end_of(call, now) or now)
        row = row._replace(finished_at=flow.until)
    elif begins_to_wait(call):
        until = (was.signals == call.signals and was.until) or _end_of(call, now)
        wait = None if has_signal else "signal"
        flow = replace(flow, calls=was.calls, size=was.size, wait=wait, until=until, signals=call.signals)
        row = row._replace(size=was.size, finished_at=None, until=until, schema=call.schema or None)
    elif call.kind in MAKES_JOBS:
        row = row._replace(children=(total := call.first + len(call.jobs)), counts={})
        if call.kind == "undo":
            flow = replace(flow, undo=was.undo + 1)
        elif total:
            flow = replace(flow, wait="children", children=Children(was.calls, total))
            row = row._replace(finished_at=None)
    elif call.value:
        row = row._replace(value=call.value)
    return replace(job, flow=flow, attempt=1, failures=0, losses=0, error=None), row


def begins_to_wait(call: Call) -> bool:
    return call.kind == "wait_for" and not (call.signal_id or call.error_type)


def _size_of(call: Call) -> int:
    return len(call.value or b"") + min(len(call.error or ""), limits.ERROR_CHARS)


def _end_of(call: Call, now: datetime) -> datetime | None:
    length = call.until - now if call.until else call.delay
    return None if length is None else now + min(max(length, timedelta()), LONGEST)


# Waiting and waking


def after_unwinding(job: Job, outcome: Outcome, at: Moment, release: str) -> Job:
    """For the outcomes `wait` and `changed`. A newer release gets its chance before a flow is held."""
    flow, error, newest_only = job.flow or Flow(), None, False
    if outcome.kind == "changed":
        error = storable(outcome.error or "its stored calls do not fit its code", limits.ERROR_CHARS)
        if not (newest_only := release != at.catalog.types[job.type].release):
            assert job.lease
            flow = replace(flow, changed=Changed(release, job.lease.server_id, outcome.passed_over or []))
    attempt = EndedAttempt("changed" if error else "waited", error)
    facts = {"error": None if newest_only else error, "newest_only": newest_only, "run_at": at.now}
    return waiting(job, at.now, flow=flow, ended_attempt=attempt, **facts)


def woken(job: Job, now: datetime) -> Job:
    """It may still be running the stretch that began the wait, or be in the pause before a retry."""
    assert job.flow
    job = replace(job, flow=replace(job.flow, wait=None))
    if not isinstance(job.phase, Held | Ready):
        return job
    return waiting(job, now, run_at=max(job.run_at or now, now))


def awaits(job: Job, signal: str) -> bool:
    return job.flow is not None and job.flow.wait == "signal" and signal in job.flow.signals


def sleeps(job: Job, now: datetime) -> bool:
    return job.flow is not None and job.flow.wait == "sleep" and (job.flow.until or now) > now


def freed(job: Job, now: datetime, *, passes_over: bool) -> Job:
    """Lets a flow that is held as `changed` run again. If it still does not fit, its replay holds it."""
    assert job.flow and job.flow.changed
    calls = job.flow.changed.calls if passes_over else job.flow.passed_over
    return waiting(job, now, flow=replace(job.flow, changed=None, passed_over=calls), error=None, run_at=now)


def would_go_back(job: Job, release: str, catalog: Catalog) -> bool:
    """Whether a server of this release is older than the flow's last, while a newer one is in force."""
    last = job.flow and job.flow.release
    if not last or release in (last, catalog.types[job.type].release):
        return False
    return catalog.is_older(release, last)


# Children and undo jobs


def is_over(job: Job) -> bool:
    """Nothing of it runs any more."""
    return type(job.phase) is Finished and not job.phase.lease and not (job.flow and job.flow.winds_down)


def has_failed_undo(job: Job) -> bool:
    """Starting over would repeat what was not taken back, so only a retry of this very job does that."""
    return job.flow is not None and bool(job.flow.undo_failed)


def can_advance(job: Job, flow: Flow) -> bool:
    """Whether it has children to start or to stop, or an undo job to start."""
    children = flow.children if flow.has_children else None
    if type(job.phase) is Finished:
        return flow.winds_down and (children.next < children.total if children else not job.lease)
    return bool(
        children and children.next < children.total and job.lane_role != "behind" and not stop_of(job)
    )


def after_children(job: Job, shifts: list[tuple[Child, Child]], at: Moment, next: int | None = None) -> Job:
    """Each shift is a child's row before and after. `next` is how far a turn has gone through them."""
    assert job.flow and job.flow.children
    flow, children = job.flow, job.flow.children
    counts, failed = Counter[str | None](children.counts), dict.fromkeys(flow.undo_failed)
    for was, now in shifts:
        if now.position == children.position:
            counts[was.state] -= 1
            counts[now.state] += 1
        if now.is_undo and now.job_id and now.state == "completed":
            failed.pop(now.job_id, None)
        elif now.is_undo and now.job_id and now.state != "open":
            failed[now.job_id] = None
    named = {state: count for state, count in counts.items() if state and count}
    children = replace(children, counts=named, next=next or children.next)
    job = replace(job, flow=(flow := replace(flow, children=children, undo_failed=list(failed))))
    if isinstance(job.phase, Finished):
        return _winding_down(job, flow.winding_down(job.state), at) if flow.winds_down else job
    progress = (sum(named.values()) - named.get("open", 0)) / children.total
    job = replace(job, progress=progress, progress_message=None)
    return woken(job, at.now) if children.are_over else job


def with_undo_job(job: Job, position: int) -> Job:
    """Makes the undo job of the call at this position the next to start."""
    assert job.flow
    flow = replace(job.flow, children=Children(position, 1), undo=job.flow.undo - 1, has_begun_undo=True)
    return replace(job, flow=flow)


def with_children_again(job: Job) -> Job:
    assert job.flow and job.flow.children
    return replace(job, flow=replace(job.flow, children=job.flow.children.again()))


def has_failed_children(job: Job) -> bool:
    """Whether it waits for the children of a call, and some of those have ended without completing."""
    children = job.flow.children if job.flow and job.flow.wait == "children" else None
    return bool(children and children.counts.keys() - {"open", "completed"})


def set_aside(job: Job, at: Moment) -> Job:
    """Fails a flow whose children make turns fail, so that the app's other jobs go on."""
    assert job.flow
    error = "its children or undo jobs made the scheduler fail, which has logged where"
    if not isinstance(job.phase, Finished):
        return ended(job, at, "failed", "error", error=error)
    return _winding_down(replace(job, error=error), replace(job.flow, winds_down=False), at)


def _winding_down(job: Job, flow: Flow, at: Moment) -> Job:
    if flow.winds_down or not job.lane_role:
        return replace(job, flow=flow)
    return replace(job, flow=flow, lane_role=role_after_end(job, at.catalog, job.state, job.reason))
