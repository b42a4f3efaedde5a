"""A job as Django's `TaskResult`."""

import re
from datetime import datetime
from typing import Any, TypedDict

import msgspec
from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone

from jobyard.messages.api import Job, PastAttempt

_STATUSES = {
    "waiting": TaskResultStatus.READY,
    "running": TaskResultStatus.RUNNING,
    "completed": TaskResultStatus.SUCCESSFUL,
}
_WITHOUT_EXCEPTION = "jobyard.JobFailed"


class Call(TypedDict, total=False):
    """The arguments of a task's job. It has a priority and a queue's name only if `using` changed them."""

    args: list[Any]
    kwargs: dict[str, Any]
    enqueued_at: datetime
    priority: int
    queue_name: str


def result_of(task: Task, job_id: int, call: Call) -> TaskResult:
    """As it is before its first attempt."""
    return TaskResult(
        task=task.using(priority=call.get("priority"), queue_name=call.get("queue_name")),
        id=str(job_id),
        status=TaskResultStatus.READY,
        enqueued_at=call.get("enqueued_at"),
        started_at=None,
        finished_at=None,
        last_attempted_at=None,
        args=call.get("args", []),
        kwargs=call.get("kwargs", {}),
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def stored_result(task: Task, job: Job) -> TaskResult:
    result = result_of(task.using(run_after=_local(job.run_at)), job.id, msgspec.json.decode(job.args))
    status, starts = (
        _STATUSES.get(job.state, TaskResultStatus.FAILED),
        [each.started_at for each in job.history],
    )
    errors = [_error_of(attempt) for attempt in job.history if attempt.error]
    if status == TaskResultStatus.FAILED and not errors:
        errors.append(TaskError(exception_class_path=_WITHOUT_EXCEPTION, traceback=job.detail))
    change(
        result,
        status=status,
        enqueued_at=_local(job.created_at),
        started_at=_local(min(starts, default=None)),
        last_attempted_at=_local(max(starts, default=None)),
        finished_at=_local(job.finished_at),
        errors=errors,
        worker_ids=[attempt.server for attempt in job.history],
        _return_value=msgspec.json.decode(job.result),
    )
    return result


def change(result: TaskResult, **values: object) -> None:
    """A result is frozen. Django's own backends change it in this way too."""
    for name, value in values.items():
        object.__setattr__(result, name, value)


def _local(moment: datetime | None) -> datetime | None:
    return moment if moment is None or settings.USE_TZ else timezone.make_naive(moment)


def _error_of(attempt: PastAttempt) -> TaskError:
    """The error's text begins with the name of its class, and the traceback has that with its module."""
    name, traceback = (attempt.error or "").partition(":")[0], attempt.traceback or ""
    paths = re.findall(rf"^[ |]*((?:\w+\.)*{re.escape(name)})(?::|$)", traceback, re.MULTILINE)
    if attempt.outcome == "timed_out":
        path = "builtins.TimeoutError"
    elif paths and name.isidentifier():
        path = paths[-1] if "." in paths[-1] else f"builtins.{name}"
    else:
        path = _WITHOUT_EXCEPTION
    return TaskError(exception_class_path=path, traceback=traceback or attempt.error)
