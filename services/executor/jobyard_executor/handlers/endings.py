"""The outcome of an attempt whose handler has raised, or has been stopped."""

import traceback
from collections.abc import Iterator
from datetime import UTC, datetime

from jobyard import limits
from jobyard.durations import Duration
from jobyard.errors import Fail, Skip, Snooze
from jobyard.messages.leases import Lease, Outcome, OutcomeKind
from jobyard.values import storable, text_of

FAILURES = frozenset(("error", "fail", "timeout", "unfit", "crashed"))

_MOST_LEAVES_NAMED = 20


def ended(lease: Lease, kind: OutcomeKind, error: str | None = None, trace: str | None = None) -> Outcome:
    return Outcome(
        lease.job_id,
        lease.token,
        kind,
        error=error and storable(error, limits.ERROR_CHARS),
        traceback=trace and storable(trace, limits.TRACEBACK_CHARS),
    )


def timed_out(lease: Lease, trace: str | None) -> Outcome:
    return ended(
        lease, "timeout", f"it ran past its timeout of {Duration(seconds=lease.timeout_seconds or 0)}", trace
    )


def raised(lease: Lease, error: BaseException) -> Outcome:
    """Of the exceptions in a group, the first of these decides: `Fail`, any error, `Snooze`, `Skip`.

    So an error is never hidden behind a snooze or a skip that another task raised at the same moment.
    """
    leaves = list(_leaves(error))
    if all(isinstance(leaf, Snooze | Skip) for leaf in leaves):
        if snoozes := [leaf for leaf in leaves if isinstance(leaf, Snooze)]:
            return _snoozed(lease, snoozes)
        return ended(lease, "skip", text_of(leaves[0]))
    frames = error.__traceback__ and error.__traceback__.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    if fail := next((leaf for leaf in leaves if isinstance(leaf, Fail)), None):
        return ended(lease, "fail", text_of(fail) or "Fail", trace)
    return ended(lease, "error", _described(error, leaves), trace)


def _snoozed(lease: Lease, snoozes: list[Snooze]) -> Outcome:
    now, delays = datetime.now(UTC), [each.delay for each in snoozes]
    hold_limit = any(each.hold_limit for each in snoozes)
    delay = max(delays, key=lambda each: each if isinstance(each, datetime) else now + each)
    if isinstance(delay, datetime):
        return Outcome(lease.job_id, lease.token, "snooze", until=delay, hold_limit=hold_limit)
    return Outcome(lease.job_id, lease.token, "snooze", delay=delay, hold_limit=hold_limit)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def _described(error: BaseException, leaves: list[BaseException]) -> str:
    """It begins with an exception's class. A task group's own message says nothing, so it is left out."""
    named = list(dict.fromkeys(": ".join(filter(None, [type(e).__name__, text_of(e)])) for e in leaves))
    if len(named) > _MOST_LEAVES_NAMED:
        named[_MOST_LEAVES_NAMED:] = [f"and {len(named) - _MOST_LEAVES_NAMED:,} more"]
    if isinstance(error, BaseExceptionGroup) and error.message != "unhandled errors in a TaskGroup":
        return f"{type(error).__name__}: {error.message}: {'; '.join(named)}"
    return "; ".join(named)
