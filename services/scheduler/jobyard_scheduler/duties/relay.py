"""Publishes an app's outbox to JetStream, and deletes what has been acknowledged."""

import asyncio
import time
from collections.abc import Iterator
from datetime import datetime

import msgspec
from asyncpg import Connection, Record

from jobyard.loops import repeat
from jobyard.messages.events import event_subject
from jobyard.messages.outbox import PendingEvent
from jobyard.service.database import Database, Lock
from jobyard.service.epoch import EPOCH
from jobyard.service.statements import Statements
from jobyard.telemetry.metrics import Counter
from jobyard_scheduler.publisher import Publisher

sql = Statements(__file__, epoch=EPOCH)

_MOST_ROWS = 500
_MOST_BYTES = 2_000_000
_MOST_IN_FLIGHT = 5_000
# A short wait keeps the relay out of the way of a job that has just come. Under load, a longer one lets a
# transaction serve many turns.
_GATHER_SECONDS, _LEAST_GAP_SECONDS = 0.01, 0.05

_PUBLISHED = Counter("jobyard.events.published", "{event}", "Events that JetStream has stored", "app")

_decode_events = msgspec.json.Decoder(list[PendingEvent[msgspec.Raw]]).decode


class Relay:
    def __init__(self, app: str, database: Database, publisher: Publisher) -> None:
        self._app, self._database, self._publisher = app, database, publisher
        # Resuming from here skips the deleted rows that an old snapshot keeps in the index.
        self._after = 0
        self._epoch: datetime | None = None
        self._began_at = 0.0

    async def run(self, has_events: asyncio.Event) -> None:
        await repeat(f"relaying the events of {self._app}", self._relay_all, 1, has_events)

    async def _relay_all(self) -> None:
        await asyncio.sleep(max(self._began_at + _LEAST_GAP_SECONDS - time.monotonic(), _GATHER_SECONDS))
        self._began_at = time.monotonic()
        more = True
        while more:
            self._publisher.check_connected()
            async with self._database.locked(Lock.RELAY, self._app) as connection:
                rows = await sql.lowest.rows(
                    connection,
                    app=self._app,
                    epoch=self._epoch,
                    after=self._after,
                    most=_MOST_ROWS,
                    most_bytes=_MOST_BYTES,
                )
                if rows:
                    await self._publish(connection, rows)
                    await sql.delete.rows(connection, app=self._app, first=rows[0]["id"], last=rows[-1]["id"])
            if rows:
                self._epoch, self._after = rows[-1]["epoch"], rows[-1]["id"]
            more = bool(rows) and (len(rows) == _MOST_ROWS or rows[-1]["bytes"] >= _MOST_BYTES)

    async def _publish(self, connection: Connection, rows: list[Record]) -> None:
        last_statement = time.monotonic()
        for wave in waves(self._app, rows, self._publisher.inbox):
            await self._publisher.publish(wave)
            _PUBLISHED.add((self._app,), len(wave))
            # The session is ended if it stays idle, as that of a frozen relay should be.
            if time.monotonic() - last_statement > 1:
                await connection.execute("SELECT")
                last_statement = time.monotonic()


def waves(app: str, rows: list[Record], reply_to: str) -> Iterator[list[bytes]]:
    """The events in order, cut into runs that hold no two events of one job.

    A wave is sent only when all of the one before is stored. So however a wave fails, a job's later event
    is never stored before an earlier one.
    """
    wave: list[bytes] = []
    seen: set[str] = set()
    for row in rows:
        templates: dict[tuple[str, str, str], tuple[bytes, int]] = {}
        for number, pending in enumerate(_decode_events(row["events"])):
            if pending.subject in seen or len(wave) == _MOST_IN_FLIGHT:
                yield wave
                wave, seen = [], set()
            seen.add(pending.subject)
            if (key := (pending.kind, pending.name, pending.event)) not in templates:
                templates[key] = _template(app, row, pending, reply_to)
            template, size = templates[key]
            subject, data = pending.subject.encode(), pending.data
            trace = b'"traceparent":"%b",' % pending.traceparent.encode() if pending.traceparent else b""
            size += len(subject) + len(trace) + len(data)
            wave.append(template % (size, number, number, subject, trace, data))
    yield wave


def _template(app: str, row: Record, like: PendingEvent[msgspec.Raw], reply_to: str) -> tuple[bytes, int]:
    """A NATS message for the row's events of this kind, and the size of all in it but the last three.

    It takes the total size, the event's number twice, its subject, its trace and its data. Every value is a
    checked name, an id or a time, so none needs escaping. JetStream drops a message whose id it has seen
    lately.
    """
    event_id, at = f"{row['uuid'].hex}-%06d", row["at"].isoformat().replace("+00:00", "Z")
    headers = f"NATS/1.0\r\nNats-Msg-Id: {event_id}\r\n\r\n"
    body = (
        f'{{"specversion":"1.0","id":"{event_id}","source":"/jobyard/{app}",'
        f'"type":"jobyard.{like.kind}.{like.event}","subject":"%s","time":"{at}",'
        '"datacontenttype":"application/json",%s"data":%s}'
    )
    line = f"HPUB {event_subject(app, like.kind, like.name, like.event)} {reply_to} {len(headers % 0)} %d"
    return f"{line}\r\n{headers}{body}\r\n".encode(), len((headers + body) % (0, 0, "", "", ""))
