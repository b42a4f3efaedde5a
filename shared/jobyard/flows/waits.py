"""Sleeps, and waits for signals."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Raw

from jobyard import limits
from jobyard.conversion import Conversion
from jobyard.durations import Duration, DurationLike
from jobyard.errors import Invalid
from jobyard.flows.replay import Replay
from jobyard.flows.values import check_text, conversion_of
from jobyard.messages.codec import encode
from jobyard.messages.fields import SignalName, check_time
from jobyard.messages.flows import Call, ReadSignal
from jobyard.names import quoted
from jobyard.values import storable


async def sleep(replay: Replay, name: str, length: DurationLike | datetime, *, blocks: bool) -> None:
    with replay.calling("sleep", name, blocks=blocks):
        if await replay.recall("sleep", name):
            return
        call = Call(0, "sleep", name)
        _set_end(replay, call, length)
        replay.check_new("sleep", name)
        await replay.store(call)
        await replay.wait()


async def wait_for(
    replay: Replay,
    wanted: str | Sequence[str],
    annotation: object,
    timeout: DurationLike | datetime | None,
    *,
    blocks: bool,
) -> Any:
    try:
        names = [wanted] if isinstance(wanted, str) else list(wanted)
        for each in names:
            check_text("name", each, SignalName)
        if _is_timeout(annotation):
            raise Invalid(f"its second argument is the value's type: write timeout={annotation!r}")
        conversion = conversion_of(annotation, "value", replay.codecs)
        if not 0 < len(names) <= limits.AWAITED_SIGNALS:
            raise Invalid(f"give the names of 1 to {limits.AWAITED_SIGNALS} signals")
    except (Invalid, TypeError) as error:
        replay.fail(f"ctx.wait_for({quoted(wanted)}): {error}")
    call = Call(0, "wait_for", storable(" or ".join(names), limits.TEXT_CHARS), signals=names)
    with replay.calling("wait_for", call.name, blocks=blocks):
        if timeout is not None:
            _set_end(replay, call, timeout)
        name, value = await _recalled(replay, call, conversion) or await _taken(replay, call, conversion)
    return value if isinstance(wanted, str) else (name, value)


def _is_timeout(annotation: object) -> bool:
    """Other text may be the name of a type."""
    if isinstance(annotation, str):
        return annotation[:1].isdigit()
    return isinstance(annotation, int | float | timedelta | Duration | datetime)


async def _recalled(replay: Replay, call: Call, conversion: Conversion) -> tuple[str, Any] | None:
    """None if it has yet to take a signal. A wait that has begun keeps its timeout."""
    while (stored := await replay.recall("wait_for", call.name)) and not stored.open:
        if stored.error_type:
            raise replay.final(TimeoutError(stored.error))
        try:
            return stored.signals[0], conversion.decode(stored.value)
        except Invalid as error:
            replay.misfit(stored, error)
    if stored:
        call.until = stored.until or call.until
    else:
        replay.check_new("wait_for", call.name)
    return None


async def _taken(replay: Replay, call: Call, conversion: Conversion) -> tuple[str, Any]:
    """Only the handler's own annotation can tell whether a value fits, so a signal is taken here."""
    job_id = replay.host.lease.job_id
    while True:
        found = await replay.read(ReadSignal(job_id=job_id, signals=call.signals, until=call.until))
        if signal := found.signal:
            taking = Call(0, "wait_for", call.name, signals=[signal.name], signal_id=signal.id)
            try:
                value = conversion.decode(signal.value)
            except Invalid as error:
                taking.error = storable(str(error), limits.ERROR_CHARS)
                await replay.store(taking, finishes=False)
                continue
            taking.value = signal.value
            await replay.store(taking)
            replay.passed()
            return signal.name, value
        if found.timed_out:
            call.error_type, call.error = "TimeoutError", f"no signal {quoted(call.name)} came in time"
            replay.caught = call, TimeoutError(call.error)
            raise replay.final(replay.caught[1])
        if len(schema := encode(conversion.schema())) <= limits.VALUE_BYTES:
            call.schema = Raw(schema)
        await replay.store(call, finishes=False)
        call.until = (await replay.wait()).until


def _set_end(replay: Replay, call: Call, end: DurationLike | datetime) -> None:
    try:
        if isinstance(end, datetime):
            check_time("its end", end)
            call.until = end.astimezone(UTC)
        else:
            call.delay = Duration.parse(end)
    except Invalid as error:
        replay.fail(f"ctx.{call.kind}({quoted(call.name)}): {error}")
