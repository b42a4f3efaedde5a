"""Ties what a coroutine hands to the loop's threads, or leaves behind, to its attempt."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from jobyard.context import Running
from jobyard.loops import log_without_text
from jobyard_executor.attempts import Attempt

T = TypeVar("T")


class _AttemptThreads(ThreadPoolExecutor):
    """A thread cannot be stopped, so its attempt keeps its slot until it ends. Its records are the job's."""

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(contextvars.copy_context().run, work, *args, **kwargs)
        if isinstance(attempt := Running.in_task.get(), Attempt):
            attempt.threads = threads = attempt.threads or set()
            threads.add(future)
            future.add_done_callback(threads.discard)
        return future


def adopt(loop: asyncio.AbstractEventLoop) -> None:
    loop.set_default_executor(_AttemptThreads(thread_name_prefix="asyncio"))
    loop.set_exception_handler(log_without_text)
