"""What a scheduler does for a flow, in memory and with no waiting."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Raw

from jobyard.conversion import Codecs
from jobyard.errors import Invalid
from jobyard.flows.values import encode_signal
from jobyard.messages.flows import (
    AnyRead,
    Call,
    CallKind,
    ReadCalls,
    ReadSignal,
    Stored,
    StoredCall,
    StoredChild,
    StoredSignal,
)
from jobyard.names import quoted

Signals = Mapping[str, object] | Iterable[tuple[str, object]]


class RecordedCall(NamedTuple):
    kind: CallKind
    name: str


class StoredFlow:
    def __init__(self, signals: dict[int, tuple[str, object]]) -> None:
        self.calls: list[StoredCall] = []
        self._signals = signals
        """Those that are untaken, by id."""
        self._children: dict[int, list[StoredChild]] = {}

    def read(self, request: AnyRead, codecs: Codecs) -> Stored:
        if isinstance(request, ReadCalls):
            return Stored(calls=self.calls[request.position :])
        if not isinstance(request, ReadSignal):
            return Stored(children=self._children[request.position][request.first :])
        for number, (name, value) in self._signals.items():
            if name in request.signals:
                return Stored(signal=StoredSignal(number, name, Raw(encode_signal(value, codecs))))
        return Stored(timed_out=request.until is not None)

    def store(self, call: Call, children: list[StoredChild]) -> None:
        """`children` are how the jobs in the call have ended."""
        earlier = self._children[call.position] if call.first else []
        self._children[call.position] = children = earlier + children
        if call.more:
            return
        stored = StoredCall(call.position, call.kind, call.name, error_type=call.error_type, error=call.error)
        stored.value, stored.signals = call.value or stored.value, call.signals
        stored.counts = dict(Counter(child.state for child in children))
        stored.child = children[0] if children else None
        if call.signal_id:
            if call.error:
                raise Invalid(f"the signal {quoted(call.signals[0])} does not fit: {call.error}")
            del self._signals[call.signal_id]
        elif call.kind == "wait_for" and not call.error_type:
            if call.delay is None and call.until is None:
                raise Invalid(
                    f"the flow would wait for ever for the signal {quoted(call.name)}:"
                    f" give it to TestContext, as in signals={{{quoted(call.signals[0])}: ...}}"
                )
            stored.open, stored.until = True, datetime.now(UTC)
        self.calls[call.position :] = [stored]
