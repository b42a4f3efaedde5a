"""The rows of the event log: how events are packed into them, and made into CloudEvents again."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

import msgspec
from asyncpg import Connection
from msgspec import Raw, Struct

from jobyard.errors import Unavailable
from jobyard.messages.events import event_subject
from jobyard.messages.outbox import PendingEvent
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

E = TypeVar("E")

# A reader that wants one event unpacks its whole row.
_MOST_EVENTS_IN_A_ROW = 1_000


class Batch(Struct, Generic[E], array_like=True, gc=False):
    """Events of one transaction. Each one's id is the batch's and its own number, from `first_number` on."""

    id: str
    time: str
    first_number: int
    events: list[E]


class Row(NamedTuple):
    first_position: int
    last_position: int
    app: str
    events: bytes


class LogEnd(NamedTuple):
    """The columns of `jobyard.event_log_end`."""

    published: int
    expired: int
    old_stream_end: int
    old_stream_copied: int
    last_position: int
    now: datetime


Logged = tuple[int, bytes, bytes, str, bytes]
"""An event's position, NATS subject, id and CloudEvent subject, and the whole CloudEvent."""

Admits = Callable[[str, str, str], bool]
"""Whether events of this kind, name and event are wanted."""

_decode_batches = msgspec.json.Decoder(list[Batch[PendingEvent[Raw]]]).decode


async def log_end(connection: Connection) -> LogEnd:
    if not (row := await sql.end.row(connection)):
        raise Unavailable("after the upgrade, no scheduler has begun the event log yet")
    return LogEnd(*row)


async def rows_between(connection: Connection, after: int, through: int, app: str | None = None) -> list[Row]:
    """The first and the last may also hold events outside of that range."""
    return [Row(*row) for row in await sql.between.rows(connection, after=after, through=through, app=app)]


async def add_rows(connection: Connection, rows: list[Row], logged_at: datetime) -> None:
    if rows:
        await sql.add.over(connection, rows, logged_at=logged_at)


def packed(app: str, batches: Iterable[Batch[Raw]], after: int) -> Iterator[Row]:
    """Rows in which these events have the positions that follow `after`."""
    parts: list[Batch[Raw]] = []
    count = 0
    for batch in batches:
        taken = 0
        while events := batch.events[taken : taken + _MOST_EVENTS_IN_A_ROW - count]:
            parts.append(Batch(batch.id, batch.time, batch.first_number + taken, events))
            taken, count = taken + len(events), count + len(events)
            if count == _MOST_EVENTS_IN_A_ROW:
                yield _row(app, parts, after, count)
                parts, after, count = [], after + count, 0
    if parts:
        yield _row(app, parts, after, count)


def _row(app: str, parts: list[Batch[Raw]], after: int, count: int) -> Row:
    # The default level saves a fifth more, and takes three times as long.
    return Row(after + 1, after + count, app, zlib.compress(msgspec.json.encode(parts), level=1))


def unpacked(row: Row, after: int, admits: Admits = lambda *_: True) -> Iterator[Logged]:
    """The row's events above the position `after`."""
    templates: dict[tuple[str, str, str], tuple[bytes, bytes] | None] = {}
    position = row.first_position - 1
    for batch in _decode_batches(zlib.decompress(row.events)):
        batch_id, time = batch.id.encode(), batch.time.encode()
        for number, pending in enumerate(batch.events, batch.first_number):
            position += 1
            if (key := (pending.kind, pending.name, pending.event)) not in templates:
                templates[key] = _template(row.app, *key) if admits(*key) else None
            if position > after and (template := templates[key]):
                event_id, subject = b"%b-%06d" % (batch_id, number), pending.subject
                trace = b'"traceparent":"%b",' % pending.traceparent.encode() if pending.traceparent else b""
                event = template[1] % (event_id, subject.encode(), time, position, trace, pending.data)
                yield position, template[0], event_id, subject, event


def _template(app: str, kind: str, name: str, event: str) -> tuple[bytes, bytes]:
    """A NATS subject and a CloudEvent with blanks. Those take checked names, ids and times, unescaped."""
    return event_subject(app, kind, name, event).encode(), (
        f'{{"specversion":"1.0","id":"%b","source":"/jobyard/{app}","type":"jobyard.{kind}.{event}",'
        '"subject":"%b","time":"%b","position":"%d","datacontenttype":"application/json",%b"data":%b}'
    ).encode()
