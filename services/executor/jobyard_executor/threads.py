"""Ties what a coroutine hands to the loop's threads, or leaves behind, to its attempt."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from jobyard.context import Running
from jobyard.loops import log_fault
from jobyard_executor.attempts import Attempt

T = TypeVar("T")

log = logging.getLogger(__name__)


class _AttemptThreads(ThreadPoolExecutor):
    """A thread cannot be stopped, so its attempt keeps its slot until it ends. Its records are the job's."""

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(contextvars.copy_context().run, work, *args, **kwargs)
        if isinstance(attempt := Running.in_task.get(), Attempt):
            attempt.threads = threads = attempt.threads or set()
            threads.add(future)
            future.add_done_callback(threads.discard)
        return future


def _log_without_text(_: object, context: dict[str, Any]) -> None:
    """asyncio's own report quotes the exception and the task, and so perhaps a job's arguments."""
    if error := context.get("exception"):
        log_fault("a task or callback that nobody awaited", error)
    else:
        log.warning("asyncio: %s", context["message"])


def adopt(loop: asyncio.AbstractEventLoop) -> None:
    loop.set_default_executor(_AttemptThreads(thread_name_prefix="asyncio"))
    loop.set_exception_handler(_log_without_text)
