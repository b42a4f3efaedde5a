"""Moves events from the outbox into the event log, where they get their positions.

Turns do not write to the log themselves, so that no app waits for another's positions, and so that the
events of many small turns are compressed together.
"""

import asyncio
import time
from datetime import datetime
from itertools import groupby
from operator import itemgetter

import msgspec
from asyncpg import Record

from jobyard.bus import Bus
from jobyard.messages import subjects
from jobyard_server.database.epoch import EPOCH
from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_server.event_log import Batch, Row, add_rows, log_end, packed
from jobyard_server.runtime.loops import repeat

sql = Statements(__file__, epoch=EPOCH)

_MOST_ROWS_OF_AN_APP = 500
_MOST_BYTES = 2_000_000
# A short wait keeps this out of the way of a job that has just come. Under load, a longer one lets a
# transaction serve many turns.
_GATHER_SECONDS, _LEAST_GAP_SECONDS = 0.01, 0.05

_split_events = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Recorder:
    def __init__(self, database: Database, bus: Bus, has_logged: asyncio.Event) -> None:
        self._database, self._bus, self._has_logged = database, bus, has_logged
        self._after: dict[str, int] = {}
        """Each app's last outbox id. Resuming there skips the deleted rows that an old snapshot keeps."""
        self._epoch: datetime | None = None
        self._began_at = 0.0

    async def run(self, has_events: asyncio.Event) -> None:
        await repeat("recording events", self._record_all, 1, has_events)

    async def _record_all(self) -> None:
        await asyncio.sleep(max(self._began_at + _LEAST_GAP_SECONDS - time.monotonic(), _GATHER_SECONDS))
        self._began_at = time.monotonic()
        while taken := await self._record_some():
            if taken[0]["epoch"] != self._epoch:
                self._epoch, self._after = taken[0]["epoch"], {}
            latest = {row["app"]: row["id"] for row in taken}
            self._after |= latest
            self._has_logged.set()
            for app in latest:
                await self._bus.publish(subjects.logged(app))
            if len(taken) < _MOST_ROWS_OF_AN_APP and sum(len(row["events"]) for row in taken) < _MOST_BYTES:
                return

    async def _record_some(self) -> list[Record]:
        async with self._database.locked(Lock.EVENT_LOG, "") as connection:
            end = await log_end(connection)
            taken = await sql.take.rows(
                connection,
                epoch=self._epoch,
                after=self._after,
                most=_MOST_ROWS_OF_AN_APP,
                most_bytes=_MOST_BYTES,
            )
            rows: list[Row] = []
            for app, of_app in groupby(taken, itemgetter("app")):
                rows += packed(
                    app, map(_batch, of_app), rows[-1].last_position if rows else end.last_position
                )
            await add_rows(connection, rows, end.now)
        return taken


def _batch(row: Record) -> Batch[msgspec.Raw]:
    return Batch(
        row["uuid"].hex, row["at"].isoformat().replace("+00:00", "Z"), 0, _split_events(row["events"])
    )
