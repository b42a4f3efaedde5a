"""One event loop in a thread, on which the `_sync` methods of every thread run."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from jobyard.futures import settle

T = TypeVar("T")
Closer = Callable[[], Coroutine[Any, Any, None]]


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
        # A forked child has the loop but not its thread.
        os.register_at_fork(after_in_child=self.forget)
        atexit.register(self._close)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.closers: set[Closer] = set()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if not self._loop:
                self._loop = _Loop()
                threading.Thread(target=self._loop.run_forever, name="jobyard", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _close(self) -> None:
        for close in list(self.closers):
            with suppress(Exception):
                self.submit(close()).result(2)


_background = _Background()


def run_in_background(work: Coroutine[Any, Any, T], on_exit: Closer) -> T:
    _background.closers.add(on_exit)
    future = _background.submit(work)
    try:
        return future.result()
    finally:
        future.cancel()
