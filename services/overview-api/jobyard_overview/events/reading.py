"""Reads the event log from a position, a bounded piece at a time."""

import asyncio
from datetime import datetime
from typing import NamedTuple
from weakref import WeakValueDictionary

from asyncpg import Connection
from nats.aio.msg import Msg

from jobyard import limits
from jobyard.messages import subjects
from jobyard.subscription.terms import Filter
from jobyard_server.database.statements import Statements
from jobyard_server.event_log import LogEnd, log_end, rows_between, unpacked

sql = Statements(__file__)

# How far one read looks for events that pass a filter. It takes about 10 ms.
_MOST_LOOKED_AT = 16_000


class Piece(NamedTuple):
    """All that passes the filter up to the position `through`. It has either events or expired ones."""

    through: int
    events: dict[int, bytes]
    """CloudEvents, by position."""
    expired: int = 0


class News:
    """Tells when the log has grown. NATS may lose the word, so nobody waits long for it."""

    def __init__(self) -> None:
        self._awaited: WeakValueDictionary[str | None, asyncio.Event] = WeakValueDictionary()

    def about(self, app: str | None) -> asyncio.Event:
        """Set at the next news of this app, or of any. Take it before reading, so that none is missed."""
        return self._awaited.setdefault(app, asyncio.Event())

    async def hear(self, message: Msg) -> None:
        for app in (subjects.app_of(message.subject), None):
            if awaited := self._awaited.pop(app, None):
                awaited.set()


async def surviving(connection: Connection, position: int, as_of: datetime) -> int:
    """How much of what a reader had seen of the log at that time is still the same.

    After a restore, or a failover that lost commits, the lost positions are given to other events.
    """
    return int(await sql.surviving.value(connection, position=position, as_of=as_of))


async def read(
    connection: Connection, end: LogEnd, wanted: Filter, after: int, most: int, until: int | None = None
) -> Piece:
    """Up to `most` events above the position `after`, in no more than one NATS message."""
    last = end.last_position if until is None else min(until, end.last_position)
    if max(after, end.old_stream_copied) < end.old_stream_end:
        last = min(last, end.old_stream_copied)
    piece = await _search(connection, wanted, after, most, last) if after >= end.expired else Piece(after, {})
    # Retention may have deleted what the search was about to read.
    if piece.through > after:
        end = await log_end(connection)
    if (expired := min(end.expired, last) - after) > 0:
        return Piece(after + expired, {}, expired)
    return piece


async def _search(connection: Connection, wanted: Filter, after: int, most: int, last: int) -> Piece:
    """Most filters pass most events, so it begins with as many as are wanted."""
    events: dict[int, bytes] = {}
    size, span, last = 0, most, min(last, after + _MOST_LOOKED_AT)
    while after < last:
        through = min(after + span, last)
        for row in await rows_between(connection, after, through, wanted.app):
            for position, _, _, _, event in unpacked(row, after, wanted.admits):
                size += len(event) + 1
                if position > last or (events and size > limits.MESSAGE_BYTES):
                    return Piece(position - 1 if position <= last else last, events)
                events[position] = event
                if len(events) == most:
                    return Piece(position, events)
            through = max(through, min(row.last_position, last))
        after, span = through, span * 8
    return Piece(after, events)
