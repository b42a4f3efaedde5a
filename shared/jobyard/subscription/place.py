"""A name's place in the stream: its durable consumer, and whether anything was dropped ahead of it."""

import re
import time
from collections.abc import Awaitable, Callable

from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, ConsumerInfo, DeliverPolicy, StreamState
from nats.js.errors import NotFoundError

from jobyard.messages.events import STREAM
from jobyard.streams import ensure_bookmarks, ensure_stream
from jobyard.subscription import deliveries
from jobyard.subscription.bookmark import Bookmark, Expired
from jobyard.subscription.terms import Terms

# Once asked about a consumer with a backlog, NATS 2.9.10 may count that backlog again for every delivery.
_BACKLOG_LOOK_SECONDS = 60


class Place:
    """Tells of a loss before it moves past it, so that a crash repeats the notice and never swallows it."""

    def __init__(self, terms: Terms, bookmark: Bookmark, tell: Callable[[Expired], Awaitable[None]]) -> None:
        self._terms = terms
        self._bookmark = bookmark
        self._tell = tell
        self._taken = False
        self._caught_up: tuple[int, float] | None = None
        """The consumer's count of deliveries when it last had nothing left, and until when that counts."""
        self._chosen = time.time_ns()
        """When its filter became the name's. The consumer's description says the same of its own."""
        self._looked_at = time.monotonic()

    async def take(self, jetstream: JetStreamContext) -> None:
        """Finds or makes the streams, the consumer and the bookmark."""
        self._caught_up = None
        await ensure_stream(jetstream)
        await ensure_bookmarks(jetstream)
        # A bookmark is first stored after its consumer and read before it, so two subscribers that
        # start a new name together do not mistake it for one that has lost its consumer.
        marked = await self._bookmark.read(jetstream)
        stream = await jetstream.stream_info(STREAM)
        same_stream = marked and self._bookmark.stream_created == str(stream.created)
        try:
            consumer = await jetstream.consumer_info(STREAM, self._terms.name)
        except NotFoundError:
            position = self._bookmark.position if same_stream else await self._begin(stream.state, marked)
            self._bookmark.stream_created = str(stream.created)
            await self._make(jetstream, position)
        else:
            self._bookmark.stream_created = str(stream.created)
            if not same_stream:
                position = self._bookmark.position if marked else _settled(consumer, stream.state)
                await self._bookmark.store(jetstream, min(position, stream.state.last_seq))
            # Only once: during a deploy, old and new subscribers must not keep undoing each other.
            if not self._taken:
                await self._update(jetstream, consumer, stream.state)
        self._taken = True
        await self._tell_of_dropped(jetstream)

    async def keep_filter(self, jetstream: JetStreamContext, *, has_backlog: bool) -> None:
        """Now and then between pulls: puts its filter back, if an older one has taken its place.

        An old subscriber that finds no consumer makes one, and NATS cannot be told to keep one that exists.
        """
        gap = _BACKLOG_LOOK_SECONDS if has_backlog else deliveries.WAIT_SECONDS
        if time.monotonic() < self._looked_at + gap:
            return
        self._looked_at = time.monotonic()
        config = (await jetstream.consumer_info(STREAM, self._terms.name)).config
        if config.filter_subject != self._terms.filter.subject and _chosen(config) < self._chosen:
            # Back to where that consumer began, for the events that it has left out.
            await self._bookmark.store(jetstream, min(self._bookmark.position, _began_after(config)))
            await self._make_anew(jetstream)

    async def reach(self, jetstream: JetStreamContext, sequences: list[int]) -> None:
        """Before new deliveries are handled: finds out whether what they skip was filtered out or dropped."""
        self._caught_up = None
        if max(sequences) > self._bookmark.position + len(sequences):
            await self._tell_of_dropped(jetstream, before=min(sequences))

    async def rest(self, jetstream: JetStreamContext) -> None:
        """After a wait that brought nothing: moves past the events that the filter leaves out."""
        # In this order, everything up to `last_seq` has been looked at if the consumer has nothing left.
        stream = await _state(jetstream)
        consumer = await jetstream.consumer_info(STREAM, self._terms.name)
        idle = not consumer.num_pending and not consumer.num_ack_pending
        delivered = consumer.delivered.consumer_seq if consumer.delivered else 0
        before, self._caught_up = self._caught_up, None
        # A subscriber that has been waiting all along would have been sent any event of its own.
        if not (idle and before and before[0] == delivered and time.monotonic() < before[1]):
            await self._tell_of_dropped(jetstream)
        if idle:
            self._caught_up = delivered, time.monotonic() + 1.5 * deliveries.WAIT_SECONDS
            if stream.last_seq > self._bookmark.position:
                await self._bookmark.store(jetstream, stream.last_seq)

    async def _tell_of_dropped(self, jetstream: JetStreamContext, before: int | None = None) -> None:
        first = (await _state(jetstream)).first_seq
        gone = min(first, before or first) - 1
        if gone > self._bookmark.position:
            await self._bookmark.read(jetstream)
        if gone > self._bookmark.position:
            await self._tell(Expired(self._terms.name, gone - self._bookmark.position))
            await self._bookmark.store(jetstream, gone)

    async def _begin(self, stream: StreamState, marked: bool) -> int:
        """The position of a name that is new to this stream."""
        if marked or self._taken:
            await self._tell(Expired(self._terms.name, None))
        elif self._terms.start == "now":
            return stream.last_seq
        return max(stream.first_seq - 1, 0)

    async def _make(self, jetstream: JetStreamContext, position: int) -> None:
        config = ConsumerConfig(
            durable_name=self._terms.name,
            description=f"filter chosen at {self._chosen}",
            ack_policy=AckPolicy.EXPLICIT,
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=position + 1,
        )
        await jetstream.add_consumer(STREAM, self._on_terms(config))
        await self._bookmark.store(jetstream, position)

    async def _make_anew(self, jetstream: JetStreamContext) -> None:
        """NATS would go on skipping by the old filter, also after its subscribers have left."""
        self._caught_up = None
        await jetstream.delete_consumer(STREAM, self._terms.name)
        await self._make(jetstream, self._bookmark.position)

    async def _update(self, jetstream: JetStreamContext, consumer: ConsumerInfo, stream: StreamState) -> None:
        wanted = self._on_terms(consumer.config)
        if wanted.filter_subject != consumer.config.filter_subject:
            # Later than the filter that it replaces, whatever the two clocks say.
            self._chosen = max(self._chosen, _chosen(consumer.config) + 1)
            if consumer.num_ack_pending:
                await self._bookmark.store(
                    jetstream, min(self._bookmark.position, _settled(consumer, stream))
                )
            await self._make_anew(jetstream)
            return
        self._chosen = _chosen(consumer.config)
        if wanted != consumer.config:
            await jetstream.add_consumer(STREAM, wanted)

    def _on_terms(self, config: ConsumerConfig) -> ConsumerConfig:
        # With `name`, the filter is in the request's subject, where permissions can see it.
        return config.evolve(
            name=self._terms.name,
            filter_subject=self._terms.filter.subject,
            max_ack_pending=self._terms.window,
            ack_wait=deliveries.SILENCE_SECONDS,
        )


async def _state(jetstream: JetStreamContext) -> StreamState:
    return (await jetstream.stream_info(STREAM)).state


def _settled(consumer: ConsumerInfo, stream: StreamState) -> int:
    """The sequence up to which the consumer has nothing more to deliver."""
    acknowledged = consumer.ack_floor.stream_seq if consumer.ack_floor else 0
    return max(acknowledged, _began_after(consumer.config), stream.first_seq - 1)


def _began_after(config: ConsumerConfig) -> int:
    return (config.opt_start_seq or 1) - 1


def _chosen(config: ConsumerConfig) -> int:
    found = re.fullmatch(r"filter chosen at ([0-9]{1,30})", config.description or "")
    return int(found[1]) if found else 0
