"""Ties the threads of a child process, and the work in its thread pools, to the attempt that started them."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Thread
from typing import Any

from jobyard.context import Host, Running


def _run_for(starter: Host | None, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # Never reset, because a pool's worker goes on to call the future's callbacks.
    Running.in_thread.set(starter)
    return work(*args, **kwargs)


def follow_threads() -> None:
    """Python hands no context to a thread, and has no hook for it, so this wraps `start` and `submit`."""
    start, submit = Thread.start, ThreadPoolExecutor.submit

    def start_for_attempt(thread: Thread) -> None:
        thread.run = partial(_run_for, Running.starter(), thread.run)  # type: ignore[method-assign]
        start(thread)

    def submit_for_attempt(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return submit(pool, partial(_run_for, Running.starter(), work), *args, **kwargs)

    Thread.start = start_for_attempt  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_for_attempt  # type: ignore[method-assign,assignment]
