"""A response of server-sent events that ends with its token, its service or its reader's attention."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from jobyard_overview.calls import Call

CHECK_SECONDS = 0.7
"""How often to call `is_open`. A token is trusted for a second, so a revoked one ends it within two."""

HEARTBEAT_SECONDS = 5
STALL_SECONDS = 10


class Stream:
    def __init__(self, call: Call, heartbeat: bytes) -> None:
        self._call, self.heartbeat, self._sent_at = call, heartbeat, 0.0
        self.response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )

    async def send(self, events: bytes) -> None:
        """Waits for a slow reader, so nothing piles up for it."""
        async with asyncio.timeout(STALL_SECONDS):
            await self.response.write(events)
        self._sent_at = time.monotonic()

    async def is_open(self) -> bool:
        """Raises `Refused` once the token no longer holds."""
        await self._call.caller.confirm()
        if time.monotonic() - self._sent_at > HEARTBEAT_SECONDS:
            await self.send(self.heartbeat)
        return self._call.request.transport is not None and not self._call.backend.closing.is_set()


@asynccontextmanager
async def streaming(call: Call, heartbeat: bytes = b":\n\n") -> AsyncIterator[Stream]:
    """Leaves the block when the reader has gone or stalled."""
    stream = Stream(call, heartbeat)
    await stream.response.prepare(call.request)
    try:
        yield stream
    except (ConnectionError, TimeoutError):
        # Closing would wait for the reader to take what is left.
        if call.request.transport:
            call.request.transport.abort()
