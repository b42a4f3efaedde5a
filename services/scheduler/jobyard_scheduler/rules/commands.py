"""What people can do to a job."""

from jobyard.errors import Conflict
from jobyard.messages.codec import as_dict
from jobyard.messages.commands import Act, Notice, Verb, expected_state
from jobyard.messages.fields import UNFINISHED, name_in
from jobyard.messages.jobs import Origin
from jobyard_scheduler.rules import lanes, letters, tasks
from jobyard_scheduler.rules.admission import TwinKey, twin_key
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.dependencies import COMES_BACK_LATER
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.transitions import close_attempt, end, place_again, post_letter, stop, wait
from jobyard_server.catalog.defined import Task

_STATE_WORDS = {"unknown": "held because its server was lost", "timed_out": "timed out"}


def allowed_actions(changes: Changes, job: Job) -> list[Verb]:
    if job.state == "waiting":
        if job.reason == "unknown":
            return ["retry", "cancel", "skip", "delete"]
        return [
            "cancel",
            "skip",
            "delete",
            "resume" if job.paused else "pause",
            "set_priority",
            "set_args",
            "start",
        ]
    if job.state == "running":
        cancelable = (_task_of(changes, job) or changes.catalog.types[job.type]).settings.cancelable
        return ["cancel", "delete"] if cancelable else ["delete"]
    if job.state == "completed":
        return []
    removals: list[Verb] = ["skip", "delete"] if job.lane_role else []
    return ["retry", *removals, "set_args"] if job.state in ("failed", "timed_out") else ["retry", *removals]


def check_allowed(changes: Changes, job: Job, verb: Verb) -> None:
    if verb not in (allowed := allowed_actions(changes, job)):
        because = " and its type is not cancelable" if (verb, job.state) == ("cancel", "running") else ""
        raise Conflict(
            f"cannot {verb.replace('_', ' ')}: job {job.id} is {job.state}{because}."
            f" Allowed now: {', '.join(allowed) or 'nothing'}"
        )


def waits_for_a_time(changes: Changes, job: Job) -> bool:
    return job.run_at is not None and job.run_at > changes.now


def check_unchanged(job: Job, command: Act) -> None:
    """Refuses a command whose sender saw the job otherwise than it is now."""
    state = expected_state(job.state, job.reason)
    if command.if_state not in (None, state):
        now, expected = (_STATE_WORDS.get(each or "", each) for each in (state, command.if_state))
        raise Conflict(f"job {job.id} is now {now}, and no longer {expected}, so nothing was done")
    if command.if_priority not in (None, job.priority):
        raise Conflict(f"the priority of job {job.id} has meanwhile been changed to {job.priority}")


def act(
    changes: Changes,
    job: Job,
    verb: Verb,
    origin: Origin,
    twins: dict[TwinKey, int],
    note: str | None = None,
    priority: int | None = None,
    notice: Notice | None = None,
) -> None:
    """Raises `Conflict`, and changes nothing, if the job's state does not allow it."""
    check_allowed(changes, job, verb)
    match verb:
        case "cancel":
            _note_who_canceled(changes, job, origin, note)
            if notice and job.stop in (None, "canceled"):
                _write_letter(changes, job, notice)
            stop(changes, job, "canceled")
        case "retry":
            if job.lane_role and job.reason == "dependency" and job.unmet and not job.broken:
                raise Conflict(f"cannot retry job {job.id}: {COMES_BACK_LATER}")
            retry(changes, job, twins, keep_paused=False)
        case "skip" | "delete":
            _remove(changes, job, verb, origin, note)
        case "pause" | "resume":
            job.paused = verb == "pause"
            _place_in_its_lane_again(changes, job)
        case "start" if waits_for_a_time(changes, job):
            job.run_at = changes.now
            _place_in_its_lane_again(changes, job)
        case "set_priority" | "set_args":
            job.priority = job.priority if priority is None else priority
            changes.touch(job)


def _place_in_its_lane_again(changes: Changes, job: Job) -> None:
    """A lane's first job is placed once more when the lane is settled, which applies its rate limit."""
    place_again(changes, job)
    changes.touch(job)
    if job.lane_role == "first":
        lanes.assume(changes, job, "first")


def retry(changes: Changes, job: Job, twins: dict[TwinKey, int], *, keep_paused: bool) -> None:
    """`twins` holds the unfinished jobs that have unique keys, and gains this one."""
    if obstacle := _obstacle_to_retry(changes, job, twins):
        raise Conflict(f"cannot retry job {job.id}: {obstacle}")
    # A job that never started keeps a start time that is still ahead.
    job.run_at = max(job.run_at or changes.now, changes.now) if job.attempt == 0 else changes.now
    job.failures = job.losses = 0
    job.newest_only, job.paused = False, job.paused and keep_paused
    job.token = job.cancel = job.error = job.duplicate_of = job.started_at = job.removed = None
    job.progress = job.progress_message = None
    changes.former_places[job.id] = max(changes.former_places[job.id], job.lane_position or 0)
    if not job.lane_role:
        changes.retried.append(job.id)
    lanes.join(changes, job)
    wait(changes, job)
    if key := twin_key(changes.catalog, job.type, job.tenant, job.unique_key):
        twins[key] = job.id
    if task := _task_of(changes, job):
        tasks.run_made(changes, task, job)
    elif job.task_id:
        changes.orphaned_runs[job.task_id] = job.id


def _obstacle_to_retry(changes: Changes, job: Job, twins: dict[TwinKey, int]) -> str | None:
    key = twin_key(changes.catalog, job.type, job.tenant, job.unique_key)
    if key and twins.get(key, job.id) != job.id:
        return f"job {twins[key]} has the same unique key and is not finished"
    task = _task_of(changes, job)
    run = tasks.state_of(changes, task).run_id if task else changes.orphaned_runs.get(job.task_id or 0)
    if run not in (None, job.id):
        return f"its task has an unfinished run, job {run}"
    if job.broken:
        return "a job that it depends on did not complete: retry that one"
    if job.token and job.state != "waiting":
        return "it was deleted while it ran, and its handler is still at work"
    if job.queue and job.queue not in changes.catalog.queues:
        return f"its queue {job.queue} has been deleted"
    return None


def _remove(changes: Changes, job: Job, verb: Verb, origin: Origin, note: str | None) -> None:
    if job.state not in UNFINISHED:
        # It has ended and still has its place. It keeps its state, and only leaves the lane.
        job.removed = verb
        lanes.assume(changes, job, None)
        changes.touch(job)
    elif verb == "skip":
        job.error = note
        end(changes, job, "skipped", "manual")
    else:
        _note_who_canceled(changes, job, origin, note)
        if runs_on := job.state == "running":
            close_attempt(changes, job, "deleted")
        post_letter(changes, job)
        end(changes, job, "canceled", "deleted", runs_on=runs_on)


def _note_who_canceled(changes: Changes, job: Job, origin: Origin, note: str | None) -> None:
    if not job.cancel:
        ran = changes.now - job.started_at if job.state == "running" and job.started_at else None
        seconds = None if ran is None else ran.total_seconds()
        job.cancel = {
            "by": name_in(origin.started_by),
            "at": changes.now,
            "run_seconds": seconds,
            "note": note,
        }


def _write_letter(changes: Changes, job: Job, notice: Notice) -> None:
    """It stays with the job until that has stopped, because a running one may yet complete."""
    assert job.cancel
    if "letter" in job.cancel:
        return
    job.cancel |= {"notified": len(notice.to), "no_address": notice.no_address}
    if notice.to:
        job.cancel["letter"] = as_dict(letters.of_cancel(changes.catalog.app, job, notice))


def _task_of(changes: Changes, job: Job) -> Task | None:
    return changes.catalog.tasks_by_id.get(job.task_id or 0)
