"""What people can do to a job."""

from jobyard.errors import Conflict
from jobyard.messages.commands import Cancel, JobCommand, Retry, SetPriority
from jobyard.messages.fields import name_in
from jobyard.service.catalog import Task
from jobyard_scheduler.rules import tasks
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.transitions import stop, wait


def allowed_actions(changes: Changes, job: Job) -> list[str]:
    if job.state == "waiting":
        return ["cancel", "set_priority", *(["retry"] if job.reason == "unknown" else [])]
    if job.state == "running":
        return (
            ["cancel"]
            if (_task_of(changes, job) or changes.catalog.types[job.type]).settings.cancelable
            else []
        )
    return [] if job.state == "completed" else ["retry"]


def apply_command(changes: Changes, job: Job, command: JobCommand, twin: int | None) -> None:
    """`twin` is the unfinished job, if any, that has this job's unique key."""
    action = command.action
    if action not in (allowed := allowed_actions(changes, job)):
        because = " and its type is not cancelable" if (action, job.state) == ("cancel", "running") else ""
        raise Conflict(
            f"cannot {action.replace('_', ' ')}: job {job.id} is {job.state}{because}."
            f" Allowed now: {', '.join(allowed) or 'nothing'}"
        )
    match command:
        case Cancel():
            _cancel(changes, job, command)
        case Retry():
            _retry(changes, job, twin)
        case SetPriority():
            job.priority = command.priority
            changes.touch(job)


def _cancel(changes: Changes, job: Job, command: Cancel) -> None:
    if not job.stop:
        ran = changes.now - job.started_at if job.state == "running" and job.started_at else None
        job.cancel = {
            "by": name_in(command.origin.started_by),
            "at": changes.now,
            "run_seconds": None if ran is None else ran.total_seconds(),
            "note": command.note,
        }
    stop(changes, job, "canceled")


def _retry(changes: Changes, job: Job, twin: int | None) -> None:
    if twin not in (None, job.id):
        raise Conflict(f"cannot retry job {job.id}: job {twin} has the same unique key and is not finished")
    task = _task_of(changes, job)
    if task and (run := tasks.state_of(changes, task).run_id) not in (None, job.id):
        raise Conflict(f"cannot retry job {job.id}: its task {task.name} has an unfinished run, job {run}")
    # A job that never started keeps a start time that is still ahead.
    job.run_at = max(job.run_at or changes.now, changes.now) if job.attempt == 0 else changes.now
    job.failures = job.losses = 0
    job.newest_only = False
    job.token = job.cancel = job.error = job.duplicate_of = job.started_at = None
    job.progress = job.progress_message = None
    wait(changes, job)
    if task:
        tasks.run_made(changes, task, job)


def _task_of(changes: Changes, job: Job) -> Task | None:
    return changes.catalog.tasks_by_id.get(job.task_id or 0)
