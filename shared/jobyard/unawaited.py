"""Notices coroutines that are dropped without an `await`. Python has no public hook for that."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jobyard.errors import Fail
from jobyard.flows.replay import Replay

_listeners: list[Callable[[Any], None]] = []


def on_unawaited(listener: Callable[[Any], None]) -> None:
    """From now on, `listener` gets each such coroutine. Python still warns of it."""
    warn = warnings._warn_unawaited_coroutine  # type: ignore[attr-defined]

    def note(coroutine: Any) -> None:
        for each in _listeners:
            each(coroutine)
        if coroutine.cr_origin:
            warn(coroutine)
        else:
            # Python's own warning would point at this function, and not at the line that forgot to await.
            message = f"coroutine '{coroutine.__qualname__}' was never awaited"
            warnings.warn(message, RuntimeWarning, stacklevel=2, source=coroutine)

    if not _listeners:
        warnings._warn_unawaited_coroutine = note  # type: ignore[attr-defined]
    if listener not in _listeners:
        _listeners.append(listener)


def fail_if_durable(coroutine: Any, replay: Callable[[], Replay]) -> None:
    """A flow that dropped a durable call would otherwise go on without it, such as without its approval."""
    if coroutine.__qualname__.startswith("DurableCalls."):
        with suppress(Fail):
            name = coroutine.__name__
            replay().fail(f"ctx.{name} was not awaited: await it, or in a plain def use {name}_sync")
