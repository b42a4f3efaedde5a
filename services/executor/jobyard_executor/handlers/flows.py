"""Turns the way a flow's handler has ended into the attempt's outcome."""

from collections.abc import Iterator
from contextlib import contextmanager

from jobyard.errors import StepFailed
from jobyard.flows.replay import Replay, Unwind
from jobyard.flows.timeouts import ignore_outer_timeouts
from jobyard.messages.leases import Lease, Outcome
from jobyard_executor.handlers.endings import ended, raised
from jobyard_executor.handlers.host import BaseAttempt


@contextmanager
def within_middleware(attempt: BaseAttempt) -> Iterator[None]:
    """Around the handler alone. Middleware sees no error when a flow waits, and may enqueue as it likes."""
    attempt.enqueued = False
    ignore_outer_timeouts()
    try:
        yield
    except BaseException as error:
        ending = attempt.flow.end(error) if attempt.flow else error
        if ending is error and not isinstance(error, Unwind):
            raise
    else:
        ending = attempt.flow.end(None) if attempt.flow else None
    if ending and not isinstance(ending, Unwind):
        raise ending


def outcome_of_flow(lease: Lease, flow: Replay, ending: BaseException) -> Outcome:
    if isinstance(ending, Unwind):
        outcome = ended(lease, "changed" if ending.why == "changed" else "wait", ending.difference or None)
        outcome.passed_over = ending.calls
        return outcome
    outcome = raised(lease, ending)
    if isinstance(ending, StepFailed) and ending.__cause__:
        # Errors are grouped by the last exception and place in their traceback.
        outcome.traceback = raised(lease, ending.__cause__).traceback
    if flow.is_final(ending) and outcome.kind == "error":
        outcome.kind = "fail"
    return outcome
