"""One event loop in a thread, on which the `_sync` methods of every thread run."""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from jobyard.futures import settle

T = TypeVar("T")
Closer = Callable[[], Coroutine[Any, Any, None]]
Runner = Callable[[Coroutine[Any, Any, Any]], Any]
"""Runs a coroutine on the background loop, and waits for it."""


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, work: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        """Host names are looked up here, and Python's thread pools refuse work once the main thread ends."""
        future: Future[T] = Future()
        threading.Thread(
            target=settle, args=(future, partial(work, *args)), name="jobyard", daemon=True
        ).start()
        return asyncio.wrap_future(future, loop=self)


class _Background:
    def __init__(self) -> None:
        self.forget()
        # A forked child has the loop but not its thread. Windows cannot fork.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget)
        atexit.register(self._close)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._run: Runner | None = None
        self.closers: set[Closer] = set()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            run = self._run = self._run or _start()
        result: T = run(work)
        return result

    def _close(self) -> None:
        for close in list(self.closers):
            with suppress(Exception):
                self.run(asyncio.wait_for(close(), 2))


def are_threads_greenlets() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched("threading"))


def _start() -> Runner:
    if are_threads_greenlets():
        from jobyard.client.under_gevent import run_on, start_loop

        return partial(run_on, start_loop(_Loop))
    loop = _Loop()
    threading.Thread(target=loop.run_forever, name="jobyard", daemon=True).start()

    def run(work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, loop)
        try:
            return future.result()
        finally:
            future.cancel()

    return run


_background = _Background()


def run_in_background(work: Coroutine[Any, Any, T], on_exit: Closer) -> T:
    _background.closers.add(on_exit)
    return _background.run(work)
