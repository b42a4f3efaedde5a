"""Two ways in which Python lets an `await` go wrong in silence. It has no public hook for either."""

import asyncio
import gc
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType
from typing import Any

from jobyard.unawaited import fail_if_durable, on_unawaited
from jobyard_executor.handlers.host import BaseAttempt, calling_attempt


def notice_dropped_handlers() -> None:
    """If a wrapper drops the coroutine of an `async def`, the job would complete without running."""
    on_unawaited(_note_dropped)


def _note_dropped(coroutine: Any) -> None:
    if not (attempt := calling_attempt()):
        return
    if coroutine.cr_code in _wrapped_by(attempt.app.types[attempt.lease.type].handler):
        attempt.never_awaited = coroutine.__qualname__
    else:
        fail_if_durable(coroutine, attempt.replay)


@contextmanager
def noticing_kept_handler(attempt: BaseAttempt, handler: Any) -> Iterator[None]:
    """A plain wrapper may also keep the coroutine, as in a task of a loop that never runs."""
    function = inspect.unwrap(handler)
    references = sys.getrefcount(function)
    yield
    # A coroutine refers to its function, so the slow search is seldom needed.
    if sys.getrefcount(function) > references and inspect.iscoroutinefunction(function):
        for each in gc.get_referrers(function):
            if inspect.iscoroutine(each) and inspect.getcoroutinestate(each) == inspect.CORO_CREATED:
                attempt.never_awaited = each.__qualname__
                each.close()


def _wrapped_by(handler: object) -> Iterator[CodeType]:
    """The code of the functions that a handler holds on to, as decorators do, at any depth."""
    found, seen = [handler], {id(handler)}
    for function in found:
        function = getattr(function, "__func__", function)
        inner = list(getattr(function, "__dict__", {}).values())
        if isinstance(function, partial):
            inner += [function.func, *function.args]
        elif inspect.isfunction(function):
            yield function.__code__
            for cell in function.__closure__ or ():
                with suppress(ValueError):
                    inner.append(cell.cell_contents)
        else:
            inner.append(type(function).__call__)
        for each in inner:
            if callable(each) and not isinstance(each, type) and id(each) not in seen:
                seen.add(id(each))
                found.append(each)


def pass_on_stop_iteration() -> None:
    """Python 3.11's futures refuse a thread's `StopIteration`, and whoever awaits one then waits for ever."""
    convert = asyncio.futures._convert_future_exc  # type: ignore[attr-defined]

    def convert_also_stop_iteration(error: BaseException) -> BaseException:
        if isinstance(error, StopIteration):
            replacement = RuntimeError(f"a thread raised {error!r}")
            replacement.__cause__ = error
            return replacement
        return convert(error)  # type: ignore[no-any-return]

    asyncio.futures._convert_future_exc = convert_also_stop_iteration  # type: ignore[attr-defined]
