"""Tells whether a handler has put one of asyncio's timeouts around the code that is running.

Such a timeout ends when a flow is unwound to wait, and so would never fire. asyncio keeps no list of them,
so this wraps the methods of `asyncio.Timeout`, and before Python 3.12 also `asyncio.wait_for`. It does so
for all handlers, because a flow is recognized only at its first durable call, when the timeout has begun.
"""

import asyncio
import sys
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any
from weakref import WeakSet

_entered: ContextVar[tuple[asyncio.Timeout, ...]] = ContextVar("jobyard_timeouts", default=())
_open: WeakSet[asyncio.Timeout] = WeakSet()


def is_under_timeout() -> bool:
    return any(each in _open and each.when() is not None for each in _entered.get())


def ignore_outer_timeouts() -> None:
    """Call it before a handler starts. Timeouts that middleware or a test has set around it are allowed."""
    _entered.set(())


@cache
def notice_timeouts() -> None:
    """Call it before the app is imported, so that `from asyncio import wait_for` gets the wrapper too."""
    enter, leave, wait_for = asyncio.Timeout.__aenter__, asyncio.Timeout.__aexit__, asyncio.wait_for

    @wraps(enter)
    def noting_entry(timeout: asyncio.Timeout) -> Any:
        _note(timeout)
        return enter(timeout)

    @wraps(leave)
    def noting_exit(timeout: asyncio.Timeout, *error: Any) -> Any:
        _open.discard(timeout)
        return leave(timeout, *error)

    @wraps(wait_for)
    async def noting_wait(fut: Any, timeout: float | None) -> Any:
        _note(stand_in := asyncio.Timeout(timeout))
        try:
            return await wait_for(fut, timeout)
        finally:
            _open.discard(stand_in)

    asyncio.Timeout.__aenter__ = noting_entry  # type: ignore[method-assign,assignment]
    asyncio.Timeout.__aexit__ = noting_exit  # type: ignore[method-assign,assignment]
    if sys.version_info < (3, 12):
        asyncio.wait_for = noting_wait


def _note(timeout: asyncio.Timeout) -> None:
    _entered.set((*(each for each in _entered.get() if each in _open), timeout))
    _open.add(timeout)
