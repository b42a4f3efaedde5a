"""Reads the stream of events from a position, only as fast as it is asked to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.errors import Unavailable
from jobyard.messages.events import STREAM

_MOST_AT_ONCE = 200
# Longer than a reader may stall.
_KEPT_IDLE_SECONDS = 30


class EventReader:
    """It has a consumer of its own, which NATS forgets. After any trouble it raises `Unavailable`."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._subscription: JetStreamContext.PullSubscription | None = None
        self._delivered = self._pending = 0
        self.position = 0
        """The stream's sequence number up to which all has been read."""
        self.has_missed = False
        """Whether events after the given position are gone."""

    async def open(self, subject: str, after: int | None) -> None:
        """With no position, it starts at the present."""
        if not self._bus.connected:
            raise Unavailable("NATS cannot be reached")
        jetstream = (await self._bus.client()).jetstream(timeout=2)
        with _as_unavailable():
            state = (await jetstream.stream_info(STREAM)).state
            after = state.last_seq if after is None else after
            # A position beyond the end is from before NATS lost its data.
            self.has_missed = not state.first_seq - 1 <= after <= state.last_seq
            self.position = max(state.first_seq - 1, 0) if self.has_missed else after
            config = ConsumerConfig(
                deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
                opt_start_seq=self.position + 1,
                ack_policy=AckPolicy.NONE,
                inactive_threshold=_KEPT_IDLE_SECONDS,
                mem_storage=True,
                num_replicas=1,
            )
            self._subscription = await jetstream.pull_subscribe(subject, stream=STREAM, config=config)

    async def read(self, seconds: float) -> list[Msg]:
        """The next events, or none after waiting this long."""
        assert self._subscription
        with _as_unavailable():
            try:
                messages = await self._subscription.fetch(min(self._pending, _MOST_AT_ONCE) or 1, seconds)
            except TimeoutError:
                messages = []
                # Silence may also mean that the consumer has gone with its server.
                await self._subscription.consumer_info()
        self._delivered += len(messages)
        if messages:
            last = messages[-1].metadata
            if last.sequence.consumer != self._delivered:
                raise Unavailable("an event was lost on its way from NATS")
            self.position, self._pending = last.sequence.stream, last.num_pending
        return messages

    async def close(self) -> None:
        if self._subscription:
            with suppress(*LINK_ERRORS):
                await self._subscription.unsubscribe()


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except LINK_ERRORS as error:
        raise Unavailable(f"the stream of events cannot be read: {error}") from None
