"""A migration: finds the place of a subscriber's name that version 0.1.0 kept in NATS.

It is looked up when the name first asks, since the old subscriber may have read on after the upgrade.
"""

import asyncio
from contextlib import suppress

from msgspec import Struct
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.cancels import heeding_cancels
from jobyard.errors import Invalid, Unavailable
from jobyard.messages.codec import decode
from jobyard.messages.events import STREAM, Event

BOOKMARKS = "JOBYARD_BOOKMARKS"


class _Bookmark(Struct):
    """A sequence number in the stream of events, and when that stream was made."""

    position: int
    stream_created: str


async def old_place(bus: Bus, name: str, old_stream_end: int) -> int | None:
    """Its position in the event log. In doubt that is too early, which repeats events and skips none."""
    try:
        with heeding_cancels():
            async with asyncio.timeout(3):
                jetstream = (await bus.client()).jetstream(timeout=1)
                if not (sequence := await _sequence_read(jetstream, name)):
                    return sequence
                with suppress(NotFoundError, Invalid):
                    message = await jetstream.get_msg(STREAM, sequence)
                    if position := decode(message.data or b"", Event).position:
                        return int(position)
                return min(sequence, old_stream_end)
    except LINK_ERRORS as error:
        raise Unavailable(
            f"NATS does not say whether this name has a place in the stream: {error!r}"
        ) from None


async def _sequence_read(jetstream: JetStreamContext, name: str) -> int | None:
    """NATS moves a consumer past events that it drops, and the bookmark stays before them."""
    marked = None
    with suppress(NotFoundError, Invalid):
        message = await jetstream.get_last_msg(BOOKMARKS, f"jobyard.bookmarks.{name}")
        bookmark, marked = decode(message.data or b"", _Bookmark), 0
        if bookmark.stream_created == str((await jetstream.stream_info(STREAM)).created):
            marked = bookmark.position
    try:
        consumer = await jetstream.consumer_info(STREAM, name)
    except NotFoundError:
        return marked
    if marked and not consumer.num_ack_pending:
        return marked
    began_after = (consumer.config.opt_start_seq or 1) - 1
    acknowledged = max(consumer.ack_floor.stream_seq if consumer.ack_floor else 0, began_after)
    return min(marked, acknowledged) if marked else acknowledged
