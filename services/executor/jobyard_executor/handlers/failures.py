"""Tells the app's `on_failure` of an attempt that has failed."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from jobyard import App, Context
from jobyard.callables import awaited, is_async
from jobyard.messages.leases import Outcome
from jobyard_executor.handlers.endings import FAILURES
from jobyard_executor.handlers.host import BaseAttempt
from jobyard_executor.handlers.job_log import outside_any_job
from jobyard_server.runtime.loops import log_fault

log = logging.getLogger(__name__)

HOOK_SECONDS = 10
"""After this long, the attempt's outcome is reported without waiting for the hook."""


class Failure(NamedTuple):
    """The hook's arguments."""

    ctx: Context
    error: BaseException
    final: bool


def failure_of(attempt: BaseAttempt, outcome: Outcome) -> Failure | None:
    """None if the attempt has not failed."""
    lease, error = attempt.lease, _take_error(attempt)
    if outcome.kind not in FAILURES or (outcome.kind == "unfit" and lease.older_release):
        return None
    if outcome.kind == "timeout":
        error = _timeout(outcome.error, error, outcome.traceback)
    elif error is None:
        error = ChildProcessError(outcome.error)
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    is_retried = outcome.kind in ("error", "timeout") and lease.attempt < lease.attempts
    return Failure(Context(attempt), error, final=not is_retried)


def overdue_failure(attempt: BaseAttempt, trace: str | None) -> Failure:
    """For an attempt that a scheduler has stopped because its job's time is up."""
    error = _timeout("it ran past its job's deadline or run timeout", _take_error(attempt), trace)
    return Failure(Context(attempt), error, final=True)


def _take_error(attempt: BaseAttempt) -> BaseException | None:
    """Its traceback refers back to the attempt, and that cycle would wait for the garbage collector."""
    error, attempt.error = attempt.error, None
    return error


def _timeout(why: str | None, cancellation: BaseException | None, trace: str | None) -> TimeoutError:
    """It shows where the handler was: in its traceback, or in a note if that was in another process."""
    error = TimeoutError(why)
    if cancellation is not None:
        return error.with_traceback(cancellation.__traceback__)
    if trace:
        error.add_note(trace)
    return error


async def tell_in_executor(app: App, failure: Failure) -> None:
    """A plain function is called in a thread, because it may block."""
    hook = app.on_failure
    assert hook
    with _logging_errors():
        await awaited(hook(*failure) if is_async(hook) else asyncio.to_thread(hook, *failure))


def tell_in_child(app: App, failure: Failure, run: Callable[[Coroutine[Any, Any, Any]], Any]) -> None:
    assert app.on_failure
    with _logging_errors():
        if inspect.isawaitable(returned := app.on_failure(*failure)):
            run(awaited(returned))


@contextmanager
def _logging_errors() -> Iterator[None]:
    """The error's text goes only to the job's log, because it may quote the job's arguments."""
    try:
        yield
    except asyncio.CancelledError:
        pass
    except BaseException as error:
        log.exception("on_failure raised an error")
        with outside_any_job():
            log_fault("on_failure", error)
