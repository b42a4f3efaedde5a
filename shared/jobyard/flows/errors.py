"""An error that a handler catches is stored, so that its replays take the same branch."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from jobyard import limits
from jobyard.errors import Deadlock, Fail, Skip, Snooze, StepFailed
from jobyard.flows.replay import Replay
from jobyard.messages.flows import Call, StoredCall
from jobyard.values import storable, text_of

_KEEP_THEIR_MEANING = (Fail, Skip, Snooze)
# A handler can go on from a cancellation only if it has set a timeout around the call.
_AS_THEMSELVES: dict[str, type[Exception]] = {"CancelledError": TimeoutError}
_AS_THEMSELVES |= {each.__name__: each for each in _KEEP_THEIR_MEANING}
_HOLDS_LIMIT = ", with hold_limit"


@contextmanager
def noting_errors(replay: Replay, call: Call) -> Iterator[None]:
    """Around the code that a call runs for the handler: a step's function, or what gives its children."""
    try:
        yield
    except BaseException as error:
        kind, text = _stored_type(error), _stored_text(error)
        failed = Call(0, call.kind, call.name, call.seconds, error_type=kind, error=text)
        leaves = error.subgroup(_KEEP_THEIR_MEANING) if isinstance(error, BaseExceptionGroup) else None
        is_refusal = isinstance(error, Deadlock) and call.kind != "step"
        if not isinstance(error, Exception) or isinstance(error, _KEEP_THEIR_MEANING) or leaves or is_refusal:
            replay.caught = failed, error
            raise
        replay.caught = failed, StepFailed(call.name, kind, text)
        raise replay.caught[1] from error


def raise_if_failed(replay: Replay, call: StoredCall) -> None:
    if not (kind := call.error_type):
        return
    if base := _AS_THEMSELVES.get(kind.partition(":")[0]):
        own = next((each for each in _subclasses(base) if _named_under(base, each) == kind), base)
        # A subclass's constructor may take anything, and only the text is stored.
        error = own.__new__(own, call.error)
        if isinstance(error, Snooze):
            delay, holds_limit, _ = (call.error or "0").partition(_HOLDS_LIMIT)
            end = datetime.fromisoformat(delay) if delay.endswith("+00:00") else delay
            Snooze.__init__(error, end, hold_limit=bool(holds_limit))
        raise replay.final(error)
    if kind == "Deadlock" and call.kind != "step":
        raise replay.final(Deadlock(call.error))
    raise replay.final(StepFailed(call.name, kind, call.error or ""))


def _stored_text(error: BaseException) -> str:
    if isinstance(error, Snooze):
        return f"{error.delay}{_HOLDS_LIMIT * error.hold_limit}"
    return storable(text_of(error), limits.ERROR_CHARS)


def _stored_type(error: BaseException) -> str:
    """Another library's `Fail`, say, gets its module's name, so that a replay can tell it from ours."""
    if isinstance(error, CancelledError):
        return "CancelledError"
    if base := next((kind for kind in _KEEP_THEIR_MEANING if isinstance(error, kind)), None):
        return _named_under(base, type(error))
    name = type(error).__name__ or "Exception"
    return storable(f"{type(error).__module__}.{name}" if name in _AS_THEMSELVES else name, limits.TEXT_CHARS)


def _named_under(base: type[Exception], kind: type[BaseException]) -> str:
    """Names both classes, so that a replay raises the same subclass, or the base if that is gone."""
    own = "" if kind is base else f":{kind.__module__}.{kind.__qualname__}"
    return storable(base.__name__ + own, limits.TEXT_CHARS)


def _subclasses(base: type[Exception]) -> Iterator[type[Exception]]:
    """Newest first, since a class that a function defines is made anew at each replay."""
    for each in reversed(base.__subclasses__()):
        yield each
        yield from _subclasses(each)
