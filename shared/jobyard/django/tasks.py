"""A backend for `django.tasks`: `TASKS = {"default": {"BACKEND": "jobyard.django.tasks.Backend"}}`."""

from typing import Any

from django.db import connections
from django.tasks import DEFAULT_TASK_QUEUE_NAME, Task, TaskResult
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.json import normalize_json

from jobyard.django.task_results import Call, result_of, stored_result
from jobyard.django.task_types import TaskTypes, priority_of
from jobyard.errors import Invalid
from jobyard.messages.codec import convert
from jobyard.messages.fields import Id

_CHANGEABLE = ("priority", "queue_name")


class Backend(BaseTaskBackend):  # type: ignore[misc]
    """Django makes one for each thread, so all that lasts is in `types`.

    Its async methods are Django's own, which call these in a thread. Under WSGI each async view has an event
    loop to itself, and would otherwise open a connection.
    """

    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        self.types = TaskTypes.of(alias, self.options)

    def validate_task(self, task: Task) -> None:
        """Django calls this for each task that is defined, which is how they become known."""
        super().validate_task(task)
        self.types.note(task)

    def enqueue(self, task: Task, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TaskResult:
        self.validate_task(task)
        job_type, defined = self.types.type_of(task)
        using = {
            name: getattr(task, name) for name in _CHANGEABLE if getattr(task, name) != getattr(defined, name)
        }
        run_at, database = task.run_after, self.types.options.database
        job_type = job_type.options(
            conn=connections[database] if database else None,
            # Otherwise the type's holds, which an admin can override.
            priority=priority_of(task) if "priority" in using else None,
            run_at=timezone.make_aware(run_at) if run_at and timezone.is_naive(run_at) else run_at,
            labels=None if task.queue_name == DEFAULT_TASK_QUEUE_NAME else {"queue": task.queue_name},
        )
        call = Call(args=normalize_json(args), kwargs=normalize_json(kwargs), enqueued_at=timezone.now())
        result = result_of(task, job_type.enqueue_sync(**call, **using).id, call)
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> TaskResult:
        client = self.types.app.client
        try:
            job_id = convert(result_id, Id, strict=False)
        except Invalid:
            raise TaskResultDoesNotExist(result_id) from None
        job = client.run_sync(client.job(job_id))
        if not (job and job.app == client.app and (task := self.types.task_named(job.type))):
            raise TaskResultDoesNotExist(result_id)
        return stored_result(task, job)
