"""Publishes the event log to JetStream, for the clients that read the stream."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from asyncpg import Connection

from jobyard.errors import Unavailable
from jobyard_scheduler.events.publisher import NotStored, Publisher
from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_server.event_log import Row, log_end, rows_between, unpacked
from jobyard_server.runtime.loops import repeat
from jobyard_server.telemetry.metrics import Counter

sql = Statements(__file__)

_MOST_EVENTS = 15_000
_MOST_IN_FLIGHT = 5_000

_PUBLISHED = Counter("jobyard.events.published", "{event}", "Events that JetStream has stored", "app")


class Relay:
    def __init__(self, database: Database, publisher: Publisher) -> None:
        self._database, self._publisher = database, publisher

    async def run(self, has_logged: asyncio.Event) -> None:
        await repeat("relaying events", self._relay_all, 1, has_logged)

    async def _relay_all(self) -> None:
        while await self._relay_some():
            pass

    async def _relay_some(self) -> bool:
        """Returns whether more is left. What was stored before a failure is not sent again."""
        self._publisher.check_connected()
        async with self._database.locked(Lock.RELAY, "") as connection:
            end = await log_end(connection)
            if end.published >= end.last_position:
                return False
            rows = await rows_between(connection, end.published, end.published + _MOST_EVENTS)
            published = await self._publish(connection, rows, end.published)
            if published > end.published:
                await sql.note_published.rows(connection, published=published)
        for row in rows:
            if (count := min(row.last_position, published) - max(row.first_position - 1, end.published)) > 0:
                _PUBLISHED.add((row.app,), count)
        if published < rows[-1].last_position:
            raise Unavailable("JetStream does not take events")
        return published < end.last_position

    async def _publish(self, connection: Connection, rows: list[Row], after: int) -> int:
        """Returns the position up to which JetStream has stored them."""
        last_statement = time.monotonic()
        with suppress(Unavailable):
            for wave in waves(rows, after, self._publisher.inbox):
                try:
                    await self._publisher.publish(wave)
                except NotStored:
                    await self._publisher.publish(_with_new_message_ids(wave))
                after += len(wave)
                # The session is ended if it stays idle, as that of a frozen relay should be.
                if time.monotonic() - last_statement > 1:
                    await connection.execute("SELECT")
                    last_statement = time.monotonic()
        return after


def waves(rows: Iterable[Row], after: int, reply_to: str) -> Iterator[list[bytes]]:
    """NATS messages for the events in order, cut into runs that hold no two events of one job.

    A wave is sent only when all of the one before is stored. So however a wave fails, a job's later event
    is never stored before an earlier one. JetStream drops a message whose id it has seen lately.
    """
    frame = b"HPUB %%b %b %%d %%d\r\nNATS/1.0\r\nNats-Msg-Id: %%b\r\n\r\n%%b\r\n" % reply_to.encode()
    around_the_id = len(b"NATS/1.0\r\nNats-Msg-Id: \r\n\r\n")
    wave: list[bytes] = []
    seen: set[str] = set()
    for row in rows:
        for _, nats_subject, event_id, about, event in unpacked(row, after):
            if about in seen or len(wave) == _MOST_IN_FLIGHT:
                yield wave
                wave, seen = [], set()
            seen.add(about)
            headers = around_the_id + len(event_id)
            wave.append(frame % (nats_subject, headers, headers + len(event), event_id, event))
    yield wave


def _with_new_message_ids(wave: list[bytes]) -> list[bytes]:
    """For messages whose ids JetStream remembers without having stored them. The events' own ids stay."""
    header, fresh = b"Nats-Msg-Id: ", secrets.token_hex(4).encode()
    parts = (frame.partition(header) for frame in wave)
    return [before + header + fresh + rest[len(fresh) :] for before, _, rest in parts]
