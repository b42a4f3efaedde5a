"""What people can do to a job."""

from typing import Any

from msgspec.structs import replace

from jobyard.errors import Conflict
from jobyard.messages.codec import as_dict
from jobyard.messages.commands import Act, Notice, Verb, expected_state
from jobyard.messages.fields import State, name_in
from jobyard.names import quoted
from jobyard_scheduler.dependencies.rules import COMES_BACK_LATER
from jobyard_scheduler.flows import rules as flows
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import ON_A_SERVER, EndedAttempt, Finished, Lost, Reserved
from jobyard_scheduler.jobs.transitions import (
    Moment,
    ended,
    stop_of,
    stopped,
    waiting,
    with_args,
    with_ending,
)
from jobyard_scheduler.mail import emails
from jobyard_server.catalog.catalog import Catalog

_STATE_WORDS = {"unknown": "held because its server was lost", "timed_out": "timed out"}


def allowed_actions(job: Job, catalog: Catalog) -> list[Verb]:
    if isinstance(job.phase, Lost):
        return ["retry", "cancel", "skip", "delete"]
    if isinstance(job.phase, ON_A_SERVER):
        cancelable = (
            catalog.tasks_by_id.get(job.task_id or 0) or catalog.types[job.type]
        ).settings.cancelable
        return ["cancel", "delete"] if cancelable else ["delete"]
    if not isinstance(job.phase, Finished):
        verbs: list[Verb] = ["cancel", "skip", "delete", "resume" if job.paused else "pause"]
        verbs += ["resume"] if job.reason == "changed" else []
        verbs += ["retry_children"] if flows.has_failed_children(job) else []
        verbs += ["set_priority", "set_args"]
        return verbs if job.reason in ("signal", "children") else [*verbs, "start"]
    if job.state == "completed" or (job.flow and job.flow.winds_down):
        return []
    removals: list[Verb] = ["skip", "delete"] if job.lane_role else []
    removals = removals or (["skip"] if job.flow and job.flow.undo_failed else [])
    return ["retry", *removals, "set_args"] if job.state in ("failed", "timed_out") else ["retry", *removals]


def state_for_actions(job: Job) -> State:
    """A reserved job shows as waiting, but may have begun. An action for waiting jobs must leave it alone."""
    return "running" if isinstance(job.phase, Reserved) else job.state


def check_unchanged(job: Job, act: Act) -> None:
    """Refuses an action if the job has changed since its sender saw it."""
    state = expected_state(state_for_actions(job), job.reason)
    if act.if_state not in (None, state):
        now, expected = (_STATE_WORDS.get(each or "", each) for each in (state, act.if_state))
        raise Conflict(f"job {job.id} is now {now}, and no longer {expected}, so nothing was done")
    if act.if_priority not in (None, job.priority):
        raise Conflict(f"the priority of job {job.id} has meanwhile been changed to {job.priority}")


def waits_for_a_time(job: Job, at: Moment) -> bool:
    return (job.run_at is not None and job.run_at > at.now) or flows.sleeps(job, at.now)


def check_allowed(job: Job, verb: Verb, catalog: Catalog) -> None:
    if verb not in (allowed := allowed_actions(job, catalog)):
        because = " and its type is not cancelable" if (verb, job.state) == ("cancel", "running") else ""
        if job.flow and job.flow.winds_down:
            because = f", and {flows.WINDS_DOWN}"
        elif verb == "retry_children":
            because = ", and is not waiting for children of which some have failed"
        elif verb == "start" and job.flow and job.reason == "signal":
            names = " or ".join(map(quoted, job.flow.signals))
            because = f" for the signal {names}. Send it, as with `jobyard jobs signal {job.id} NAME`"
        elif verb == "start" and job.reason == "children":
            because = (
                " for its children, and goes on when they have ended. To start or cancel those, find them"
                f" with `jobyard jobs list --parent {job.id}`"
            )
        raise Conflict(
            f"cannot {verb.replace('_', ' ')}: job {job.id} is {job.state}{because}."
            f" Allowed now: {', '.join(allowed) or 'nothing'}"
        )
    if verb == "retry" and job.lane_role and job.reason == "dependency" and job.unmet and not job.broken:
        raise Conflict(f"cannot retry job {job.id}: {COMES_BACK_LATER}")


def after_action(job: Job, act: Act, at: Moment) -> Job:
    """The job after an action that `check_allowed` has passed. A retry is in `retrying.py`."""
    by = name_in(act.origin.started_by)
    match act.verb:
        case "cancel":
            job = replace(job, cancel=job.cancel or who_canceled(job, by, act.note, at))
            if act.notice and stop_of(job) in (None, "canceled"):
                job = _with_email(job, act.notice, at)
            return stopped(job, at, "canceled")
        case "skip" if job.flow and job.flow.undo_failed and not job.lane_role:
            # Someone has seen to what its undo jobs failed to do.
            return replace(job, flow=replace(job.flow, undo_failed=[]))
        case "skip" | "delete" if isinstance(job.phase, Finished):
            # It keeps its state, and only leaves its lane.
            return with_ending(replace(job, lane_role=None), removed=act.verb)
        case "skip":
            return ended(job, at, "skipped", "manual", error=act.note)
        case "delete":
            deleted = ended(
                job, at, "canceled", "deleted", cancel=job.cancel or who_canceled(job, by, act.note, at)
            )
            if not isinstance(job.phase, ON_A_SERVER):
                return deleted
            # It keeps its lease, so that its server is not told to stop it.
            return with_ending(replace(deleted, ended_attempt=EndedAttempt("deleted")), lease=job.lease)
        case "resume" if job.flow and job.flow.changed:
            # Whoever only ends a pause may not have seen what differs.
            return flows.freed(replace(job, paused=False), at.now, passes_over=not job.paused)
        case "retry_children":
            return flows.with_children_again(job)
        case "start" if job.flow and flows.sleeps(job, at.now):
            return waiting(job, at.now, run_at=at.now, flow=replace(job.flow, until=at.now))
        case "pause" | "resume":
            return waiting(job, at.now, paused=act.verb == "pause")
        case "start":
            return waiting(job, at.now, run_at=at.now) if waits_for_a_time(job, at) else job
        case "set_args" if act.args:
            job = with_args(job, act.args, at.catalog)
    return job if act.priority is None else replace(job, priority=act.priority)


def who_canceled(job: Job, by: str, note: str | None, at: Moment) -> dict[str, Any]:
    ran = (at.now - job.started_at).total_seconds() if job.state == "running" and job.started_at else None
    when = at.now.isoformat().replace("+00:00", "Z")
    return {"by": by, "at": when, "run_seconds": ran, "note": note}


def _with_email(job: Job, notice: Notice, at: Moment) -> Job:
    """The email stays with the job until that has stopped, because a running one may yet complete."""
    assert job.cancel
    if emails.STORED_AS in job.cancel:
        return job
    cancel = job.cancel | {"notified": len(notice.to), "no_address": notice.no_address}
    if notice.to:
        cancel[emails.STORED_AS] = as_dict(emails.of_cancel(at.catalog.app, job, notice))
    return replace(job, cancel=cancel)
