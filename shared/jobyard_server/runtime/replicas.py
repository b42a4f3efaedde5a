"""Shares a service's requests among those of its replicas that are really there.

NATS keeps a connection that has gone silent in its queue group for minutes, and goes on giving it its share
of the requests. So whenever that may have happened, the others move to a new group and leave it behind.
While they are in different groups a request reaches several of them, which is as safe as any repeat.
"""

import asyncio
import secrets
import time
from collections.abc import Mapping

from nats.aio.msg import Msg

from jobyard.bus import Bus, Listener
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.presence import Presence
from jobyard_server.runtime.loops import repeat
from jobyard_server.runtime.requests import answering

_ANNOUNCE_SECONDS = 1
_SILENT_SECONDS = 2.5


class Replicas:
    def __init__(
        self, bus: Bus, service: str, listeners: Mapping[str, Listener], tasks: asyncio.TaskGroup
    ) -> None:
        self._bus, self._service, self._listeners, self._tasks = bus, service, listeners, tasks
        self._id = secrets.token_hex(6)
        self._group = (0, self._id)
        """A generation, and the replica that began it. All take the highest that they have heard of."""
        self._joined: str | None = None
        self._connections = 0
        self._heard_at: dict[str, float] = {}
        self._news = asyncio.Event()

    async def join(self) -> None:
        """Returns once NATS is there and requests arrive."""
        await self._bus.listen(subjects.replicas(self._service), answering(self._bus, self._hear))
        await self._round()
        self._tasks.create_task(repeat("following replicas", self._round, _ANNOUNCE_SECONDS, self._news))

    async def _hear(self, _: str, message: Msg) -> None:
        other = decode(message.data, Presence)
        if other.id != self._id:
            self._heard_at[other.id] = time.monotonic()
            if other.group != self._group:
                self._group = max(self._group, other.group)
                self._news.set()

    async def _round(self) -> None:
        bus = self._bus
        await bus.client()
        since = time.monotonic() - _SILENT_SECONDS
        present = {other: at for other, at in self._heard_at.items() if at > since}
        # Its own last connection may be one of those that NATS still believes in.
        if present != self._heard_at or (self._joined and self._connections != bus.connections):
            self._group = (self._group[0] + 1, self._id)
        self._heard_at, self._connections = present, bus.connections
        await bus.publish(subjects.replicas(self._service), encode(Presence(self._id, self._group)))
        former, self._joined = self._joined, "{}-{}-{}".format(self._service, *self._group)
        if self._joined != former:
            for subject, listener in self._listeners.items():
                await bus.listen(subject, listener, self._joined)
                if former:
                    self._tasks.create_task(bus.leave_group(subject, listener, former))
