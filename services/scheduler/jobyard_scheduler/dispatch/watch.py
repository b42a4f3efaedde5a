"""Records heartbeats, and finds the servers that have gone silent."""

import asyncio
import secrets
import time
from collections.abc import Callable
from datetime import datetime, timedelta

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.errors import Unavailable
from jobyard.loops import wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.leases import Server
from jobyard_scheduler.engine.pending import RollCall
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements
from jobyard_server.runtime.loops import repeat
from jobyard_server.runtime.requests import answering

sql = Statements(__file__)


class Watch:
    """Silence counts only from the moment since which this scheduler has been able to hear and to write."""

    def __init__(
        self, database: Database, bus: Bus, lease: timedelta, on_roll_call: Callable[[RollCall], None]
    ) -> None:
        self._database, self._bus, self._lease, self._on_roll_call = database, bus, lease, on_roll_call
        self._heard: dict[tuple[str, str], Server] = {}
        """Each server's latest heartbeat, until that is recorded. By app and id."""
        self._states: dict[str, str] = {}
        self._news = asyncio.Event()
        """Set when a server's state changes, so that the next round comes at once."""
        self._echo_subject = subjects.heartbeats(f"echo:{secrets.token_hex(6)}")
        self._echo = asyncio.Event()
        self._hearing_since: datetime | None = None
        self._connections, self._echoed_at = 0, 0.0
        """The bus's count of connections when the last echo came, and when that was."""

    async def run(self) -> None:
        await self._bus.listen(subjects.heartbeats("*"), answering(self._bus, self._heartbeat))
        await repeat("watching servers", self._round, min(1, self._lease.total_seconds() / 5), self._news)

    def hear(self, app: str, server: Server) -> None:
        earlier = self._heard.get((app, server.id))
        if not (earlier and earlier.exited):
            self._heard[app, server.id] = server
        if self._states.get(server.id) != _state(server):
            self._states[server.id] = _state(server)
            self._news.set()

    async def _heartbeat(self, app: str, message: Msg) -> None:
        if message.subject == self._echo_subject:
            self._echo.set()
        elif not app.startswith("echo:"):
            self.hear(app, decode(message.data, Server))

    async def _round(self) -> None:
        # Cleared until the round succeeds, so that any failure gives every server a full lease again.
        hearing_since, self._hearing_since = self._hearing_since, None
        await self._hear_own_echo()
        if self._connections != self._bus.connections or self._has_stalled():
            hearing_since = None
        self._connections, self._echoed_at = self._bus.connections, time.monotonic()
        roll = await self._call_the_roll(hearing_since)
        self._hearing_since, self._states = hearing_since or roll.at, dict(roll.states)
        self._on_roll_call(roll)

    def _has_stalled(self) -> bool:
        return time.monotonic() - self._echoed_at > self._lease.total_seconds() / 2

    async def _hear_own_echo(self) -> None:
        """The echo comes by the heartbeats' own subscription, so all sent before it have been read."""
        await self._bus.client()
        self._echo.clear()
        await self._bus.publish(self._echo_subject)
        await wait_for(self._echo, 1)
        if not self._echo.is_set():
            raise Unavailable("NATS cannot be reached")

    async def _call_the_roll(self, hearing_since: datetime | None) -> RollCall:
        heard = dict(self._heard)
        async with self._database.connection() as connection:
            # The clock is read first: a stall after this must not count as the servers' silence.
            now: datetime = await connection.fetchval("SELECT clock_timestamp()")
            if self._has_stalled():
                raise Unavailable("the scheduler stalled")
            if heard:
                rows = [
                    {"app": app, "state": _state(server), "server": server}
                    for (app, _), server in heard.items()
                ]
                await sql.record.rows(connection, servers=rows)
            silent_since = now - self._lease if hearing_since and now - hearing_since >= self._lease else None
            states = await sql.mark_lost.rows(connection, silent_since=silent_since)
        self._heard = {key: latest for key, latest in self._heard.items() if heard.get(key) is not latest}
        return RollCall(
            now, self._lease, {row["id"]: row["state"] for row in states}, silent_since is not None
        )


def _state(server: Server) -> str:
    if server.exited:
        return "stopped" if server.draining else "crashed"
    return "draining" if server.draining else "active"
