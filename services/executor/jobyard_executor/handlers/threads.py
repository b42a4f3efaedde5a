"""Ties what a coroutine hands to a pool of threads, or leaves behind, to its attempt."""

import asyncio
import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from jobyard.context import Running
from jobyard.futures import settle
from jobyard_executor.handlers.host import BaseAttempt
from jobyard_server.runtime.loops import log_without_text

T = TypeVar("T")

# What asyncio gives a whole program.
_THREADS_OF_AN_ATTEMPT = min(32, (os.cpu_count() or 1) + 4)

_submit = ThreadPoolExecutor.submit


class _Share:
    """One attempt's calls, which wait only for each other."""

    def __init__(self) -> None:
        self._calls: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._threads = 0
        self._lock = threading.Lock()

    def add(self, future: Future[T], call: Callable[[], T]) -> bool:
        """Returns whether one more thread is to `work_off` the calls."""
        with self._lock:
            self._calls.append((future, call))
            has_room = self._threads < _THREADS_OF_AN_ATTEMPT
            self._threads += has_room
            return has_room

    def work_off(self) -> None:
        while True:
            with self._lock:
                if not self._calls:
                    self._threads -= 1
                    return
                future, call = self._calls.popleft()
            settle(future, call)


class _AttemptThreads(ThreadPoolExecutor):
    """A thread cannot be stopped, so its attempt keeps its slot until it ends. Its records are the job's."""

    def __init__(self) -> None:
        # Any limit on the whole could be filled by threads that await jobs which need a thread themselves.
        super().__init__(sys.maxsize, "asyncio")
        self._shares: WeakKeyDictionary[object, _Share] = WeakKeyDictionary()

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        attempt = Running.in_task.get()
        share = self._shares.setdefault(attempt or self, _Share())
        if share.add(future, partial(contextvars.copy_context().run, work, *args, **kwargs)):
            _submit(self, share.work_off)
        return _counted(future)


def _submit_for_attempt(
    pool: ThreadPoolExecutor, work: Callable[..., T], /, *args: Any, **kwargs: Any
) -> Future[T]:
    """For the app's own pools. Python hands them no context, and has no hook for it."""
    attempt = Running.in_task.get()

    def run() -> T:
        # Never reset, because the pool's worker goes on to call the future's callbacks.
        Running.in_task.set(attempt)
        return work(*args, **kwargs)

    return _counted(_submit(pool, run))


def _counted(future: Future[T]) -> Future[T]:
    if isinstance(attempt := Running.in_task.get(), BaseAttempt):
        attempt.threads = threads = attempt.threads or set()
        threads.add(future)
        future.add_done_callback(threads.discard)
    return future


def adopt_loop(loop: asyncio.AbstractEventLoop) -> None:
    ThreadPoolExecutor.submit = _submit_for_attempt  # type: ignore[method-assign,assignment]
    loop.set_default_executor(_AttemptThreads())
    loop.set_exception_handler(log_without_text)
