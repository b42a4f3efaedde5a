"""The steps of a job's life that the other rules are made of. Each takes a job, and gives the next."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol

from msgspec import Raw
from msgspec.structs import replace

from jobyard_scheduler.flows.flow import Flow
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import (
    ON_A_SERVER,
    EndedAttempt,
    Ending,
    Finished,
    Held,
    Lease,
    Leased,
    Lost,
    Ready,
    Reserved,
    Running,
    StopReason,
)
from jobyard_scheduler.lanes.rules import role_after_end
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.keys import gate_keys_of, is_waking, marked

ISOLATED_AFTER_LOSSES = 2
MOST_LOSSES = 3

_STOPPED_AS: dict[str, Ending] = {"canceled": "canceled", "deadline": "timed_out", "run_timeout": "timed_out"}


class Moment(Protocol):
    """The time of a change, and the settings that are in force then."""

    now: datetime
    catalog: Catalog


class Pace(NamedTuple):
    """A lane's rate limit, in starts an hour, and its last start."""

    rate_limit: int
    last_start_at: datetime | None


def placement(job: Job, now: datetime, pace: Pace | None = None) -> Held | Ready:
    """What holds a waiting job back, of the things that concern it alone. Gates concern many jobs."""
    if job.paused:
        return Held("paused")
    if job.lane_role == "behind":
        return Held("queue")
    if job.unmet:
        return Held("dependency")
    due_at = job.run_at or job.created_at
    if flow := job.flow:
        if flow.changed or (flow.wait and not flow.until):
            return Held("changed" if flow.changed else str(flow.wait))
        due_at = max(due_at, flow.until) if flow.wait and flow.until else due_at
        pace = None if flow.resumes else pace
    if pace and not pace.rate_limit:
        return Held("rate_limit")
    if pace and pace.last_start_at:
        spaced = pace.last_start_at + timedelta(hours=1) / pace.rate_limit
        if spaced > max(due_at, now):
            return Ready(spaced, "rate_limit")
    if flow and now < due_at == flow.until and flow.wait:
        return Ready(due_at, flow.wait)
    if due_at <= now:
        return Ready(due_at)
    return Ready(due_at, "retry" if job.error else "debounce" if takes_later_enqueues(job) else "scheduled")


def takes_later_enqueues(job: Job) -> bool:
    return job.debounce is not None and not job.attempt


def waiting(job: Job, now: datetime, **changes: Any) -> Job:
    """For a job that begins to wait, and for one that waits when a fact of its placement changes."""
    job = replace(job, **changes) if changes else job
    if job.flow and job.ended_attempt:
        job = _after_stretch(job, job.flow, job.ended_attempt, now)
    role = "first" if job.lane_role == "blocking" else job.lane_role
    return replace(job, phase=placement(job, now), lane_role=role)


def _after_stretch(job: Job, flow: Flow, attempt: EndedAttempt, now: datetime) -> Job:
    ran = flow.ran_seconds + (now - (job.started_at or now)).total_seconds()
    flow = replace(flow, resumes=attempt.outcome in ("waited", "changed"), ran_seconds=ran)
    return replace(job, flow=flow, gate_keys=marked(job.gate_keys, wakes=flow.resumes))


def with_args(job: Job, args: Raw, catalog: Catalog) -> Job:
    """With what follows from other arguments. The turn keeps those apart from the job."""
    keys = marked(gate_keys_of(catalog, job.type, args), wakes=is_waking(job.gate_keys or ""))
    return replace(job, args_bytes=len(args), gate_keys=keys)


def started(job: Job, now: datetime, server: str, lease: Lease, *, has_its_slots: bool) -> Job:
    return replace(
        job,
        phase=Running(lease) if has_its_slots else Leased(lease),
        attempt=job.failures + 1,
        started_at=now,
        server=server,
        progress=None,
        progress_message=None,
    )


def unreserved(job: Job, now: datetime, *, seconds_run: float | None = None) -> Job:
    """A reserved job with an ordinary lease. Without `seconds_run`, nobody knows whether it has begun."""
    if type(phase := job.phase) is not Reserved:
        return job
    lease = replace(phase.lease, earlier=before_lease(job)) if job.attempt else phase.lease
    at = max(now - timedelta(seconds=seconds_run), phase.ready.due_at, job.created_at) if seconds_run else now
    return started(job, at, phase.server, lease, has_its_slots=seconds_run is not None)


def before_lease(job: Job) -> tuple[int, datetime | None, str | None] | None:
    return (job.attempt, job.started_at, job.server) if job.attempt else None


def ended(job: Job, at: Moment, state: Ending, reason: str | None, **changes: Any) -> Job:
    phase = job.phase
    due_at = phase.lease.due_at if phase.lease else phase.due_at if isinstance(phase, Ready) else None
    role = job.lane_role and role_after_end(job, at.catalog, state, reason)
    if job.flow:
        flow = changes["flow"] = job.flow.ended(state)
        # Its lane goes on only after its children have stopped and its undo jobs have run.
        role = "first" if flow.winds_down and job.lane_role in ("first", "blocking") else role
    return replace(job, phase=Finished(state, reason, at.now, due_at), lane_role=role, **changes)


def with_ending(job: Job, **facts: Any) -> Job:
    """A finished job, with more said about how it ended."""
    assert isinstance(job.phase, Finished)
    return replace(job, phase=replace(job.phase, **facts))


def stopped(job: Job, at: Moment, reason: StopReason) -> Job:
    """Ends a waiting job now. One on a server ends when its handler has stopped, or that server is lost."""
    job = unreserved(job, at.now)
    if isinstance(job.phase, ON_A_SERVER):
        return replace(job, phase=replace(job.phase, stop=job.phase.stop or reason))
    return ended(job, at, _STOPPED_AS[reason], reason)


def stop_of(job: Job) -> StopReason | None:
    phase = job.phase
    return phase.stop if type(phase) is Running or type(phase) is Leased else None


def ended_as_stopped(job: Job, at: Moment, reason: StopReason) -> Job:
    state = _STOPPED_AS[reason]
    attempt = EndedAttempt(state, job.error if state == "timed_out" else None)
    return ended(job, at, state, reason, ended_attempt=attempt)


def taken_back(job: Job, at: Moment) -> Job:
    """Its handler never began, so the job is as it was before the lease."""
    if type(job.phase) is Reserved:
        return replace(job, phase=job.phase.ready)
    if not isinstance(phase := job.phase, ON_A_SERVER):
        return with_ending(job, lease=None)
    attempt, started_at, server = phase.lease.earlier or (0, None, None)
    job = replace(job, attempt=attempt, started_at=started_at, server=server)
    return ended(job, at, _STOPPED_AS[phase.stop], phase.stop) if phase.stop else waiting(job, at.now)


def interrupted(job: Job, at: Moment, *, lost: bool) -> list[Job]:
    """Its server is lost, or has handed it back while shutting down. Gives each step that it goes through."""
    if type(job.phase) is Reserved:
        # Its events allow for its having begun. It probably has not, so the loss does not count against it.
        leased = replace(unreserved(job, at.now), was_lost_ahead=lost)
        error = f"its server {leased.server} was lost, and may have begun it" if lost else job.error
        attempt = EndedAttempt("lost", error) if lost else EndedAttempt("handed_back")
        return [leased, waiting(leased, at.now, error=error, ended_attempt=attempt)]
    if not isinstance(phase := job.phase, ON_A_SERVER):
        return [with_ending(job, lease=None)] if isinstance(phase, Finished) else []
    # A run timeout that passed while the server was silent does not show that the handler has stopped.
    is_held_anyway = job.on_lost == "hold" and phase.stop == "run_timeout" and not job.cancel
    if phase.stop and not is_held_anyway:
        return [ended_as_stopped(job, at, phase.stop)]
    if lost or job.on_lost != "retry":
        error = f"its server {job.server} " + ("was lost" if lost else "shut down") + " while it ran"
        job = replace(job, error=error, losses=job.losses + lost)
    attempt = EndedAttempt("lost", job.error) if lost else EndedAttempt("handed_back")
    if job.on_lost == "hold":
        role = "blocking" if job.lane_role else None
        return [
            replace(job, phase=Lost(replace(phase.lease, due_at=None)), lane_role=role, ended_attempt=attempt)
        ]
    again = waiting(job, at.now, ended_attempt=attempt)
    if job.on_lost == "retry" and job.losses < MOST_LOSSES:
        return [again]
    if not lost:
        return [ended(job, at, "failed", "lost", ended_attempt=attempt)]
    return [again, ended(again, at, "failed", "lost", ended_attempt=None)]


def is_overdue(job: Job, now: datetime) -> bool:
    return job.deadline is not None and job.deadline <= now
