"""Runs one of Django's tasks as a handler, with the context and the signals that Django promises."""

import socket
from collections.abc import Callable
from inspect import iscoroutinefunction
from traceback import format_exception
from typing import Any, Unpack

from asgiref.sync import sync_to_async
from django.tasks import Task, TaskContext, TaskResultStatus
from django.tasks.base import TaskError
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from jobyard.context import Context
from jobyard.django.task_results import Call, change, result_of
from jobyard.errors import Snooze


class _Attempt:
    def __init__(self, task: Task, ctx: Context, call: Call) -> None:
        now, self._sender = timezone.now(), type(task.get_backend())
        self.result = result_of(task, ctx.job_id, call)
        workers = [socket.gethostname()] * ctx.attempt
        change(
            self.result,
            status=TaskResultStatus.RUNNING,
            started_at=now,
            last_attempted_at=now,
            worker_ids=workers,
        )
        self.args = [TaskContext(task_result=self.result)] * task.takes_context + self.result.args

    def start(self) -> None:
        task_started.send(self._sender, task_result=self.result)

    def succeed(self, value: Any) -> None:
        change(self.result, status=TaskResultStatus.SUCCESSFUL, _return_value=value)
        self._finish()

    def fail(self, error: BaseException) -> None:
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        errors = [TaskError(exception_class_path=path, traceback="".join(format_exception(error)))]
        change(self.result, status=TaskResultStatus.FAILED, errors=errors)
        self._finish()

    def _finish(self) -> None:
        change(self.result, finished_at=timezone.now())
        # A receiver that raises must not make a task that has done its work run again.
        task_finished.send_robust(self._sender, task_result=self.result)


def handler_of(task: Task) -> Callable[..., Any]:
    def plain(ctx: Context, **call: Unpack[Call]) -> Any:
        attempt = _Attempt(task, ctx, call)
        attempt.start()
        try:
            value = normalize_json(task.func(*attempt.args, **attempt.result.kwargs))
        except Snooze:
            raise
        except BaseException as error:
            attempt.fail(error)
            raise
        attempt.succeed(value)
        return value

    async def coroutine(ctx: Context, **call: Unpack[Call]) -> Any:
        attempt = _Attempt(task, ctx, call)
        # Receivers may use the ORM, which a coroutine must not.
        await sync_to_async(attempt.start)()
        try:
            value = normalize_json(await task.func(*attempt.args, **attempt.result.kwargs))
        except Snooze:
            raise
        except BaseException as error:
            await sync_to_async(attempt.fail)(error)
            raise
        await sync_to_async(attempt.succeed)(value)
        return value

    return coroutine if iscoroutinefunction(task.func) else plain
