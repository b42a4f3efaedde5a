"""Publishes many messages to JetStream at once, and counts every acknowledgement.

It speaks the few lines of the NATS protocol that this takes, on a connection of its own. Through nats-py, a
message and its acknowledgement cost 11 µs, which with two events a job was a third of a scheduler's work.
"""

import asyncio
import logging
import secrets
import ssl
import time

import msgspec

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.errors import Unavailable
from jobyard_scheduler.events.stream import ensure_stream, set_replicas
from jobyard_server.runtime import environment
from jobyard_server.runtime.loops import repeat

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3
# Nobody answers the server's pings between waves, so a connection that has been idle is not trusted.
_IDLE_SECONDS = 20

_Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class NotStored(Unavailable):
    """JetStream calls a message a duplicate of one that it has not stored, and may never store.

    A cluster of version 2.10 remembers a message's id as soon as its leader has it, and answers with the
    sequence number 0 until the followers agree.
    """


class Publisher:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._replicas = environment.stream_replicas()
        self.inbox = f"_INBOX.{secrets.token_hex(6)}"
        self._lock = asyncio.Lock()
        self._link: _Link | None = None
        self._last_used = (0, 0.0)
        self._complaint: str | None = None

    async def run(self) -> None:
        """The stream exists before the first event, and is made again if it goes."""
        try:
            await repeat("making the stream", self._keep_stream, 30)
        finally:
            self.close()

    def check_connected(self) -> None:
        if not self._bus.connected:
            raise Unavailable("NATS cannot be reached")

    async def publish(self, frames: list[bytes]) -> None:
        """Sends HPUB frames that reply to `inbox`, until all are stored. If it raises, any may be."""
        try:
            async with self._bus.deadline(_PATIENCE_SECONDS), self._lock:
                await self._publish(frames)
        except (*LINK_ERRORS, ValueError) as error:
            await self._ensure_stream()
            raise self._trouble(error) from None
        self._complaint = None

    def close(self) -> None:
        if self._link:
            self._link[1].transport.abort()
        self._link = None

    async def _ensure_stream(self) -> None:
        try:
            async with asyncio.timeout(1):
                jetstream = (await self._bus.client()).jetstream()
                await ensure_stream(jetstream, self._replicas)
        except LINK_ERRORS as error:
            raise self._trouble(error) from None

    async def _keep_stream(self) -> None:
        await self._ensure_stream()
        if self._replicas:
            try:
                await set_replicas(await self._bus.client(), self._replicas)
            except LINK_ERRORS as error:
                log.warning("JOBYARD_STREAM_REPLICAS is not in force yet: %s", error)

    async def _publish(self, frames: list[bytes]) -> None:
        connections, at = self._last_used
        if connections != self._bus.connections or time.monotonic() - at > _IDLE_SECONDS:
            self.close()
        try:
            reader, writer = self._link or await self._connect()
            writer.write(b"".join(frames))
            await _count_acknowledgements(reader, writer, len(frames))
        except BaseException:
            # Late acknowledgements must not be counted for the next wave.
            self.close()
            raise
        self._last_used = self._bus.connections, time.monotonic()

    async def _connect(self) -> _Link:
        address, access = self._bus.address, self._bus.access
        tls, is_tls_first = access.tls(address), access.is_tls_first(address)
        reader, writer = self._link = await asyncio.open_connection(
            address.host, address.port, ssl=tls if is_tls_first else None
        )
        info = msgspec.json.decode((await reader.readline()).removeprefix(b"INFO"))
        if not is_tls_first and (tls or info.get("tls_required")):
            await writer.start_tls(tls or ssl.create_default_context(), server_hostname=address.host)
        login = {"user": address.user, "pass": address.password, "auth_token": address.token}
        if creds := access.creds():
            login = {"jwt": creds.jwt.decode(), "sig": creds.sign(info.get("nonce", "")).decode()}
        options = {"name": "jobyard relay", "verbose": False, "headers": True, "no_responders": True, **login}
        writer.write(b"CONNECT %b\r\nSUB %b 1\r\n" % (msgspec.json.encode(options), self.inbox.encode()))
        return reader, writer

    def _trouble(self, error: Exception) -> Unavailable:
        if (complaint := str(error) or repr(error)) != self._complaint:
            log.warning("events are not published, because JetStream does not take them: %s", complaint)
        self._complaint = complaint
        return Unavailable(complaint)


async def _count_acknowledgements(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, missing: int
) -> None:
    rest = b""
    while missing > 0:
        if not (received := await reader.read(1 << 20)):
            raise ConnectionError("NATS closed the connection")
        lines, _, rest = (rest + received).rpartition(b"\n")
        for sign in (b'{"error"', b"NATS/1.0 503", b"-ERR"):
            if (at := lines.find(sign)) >= 0:
                raise ConnectionError(lines[at:].partition(b"\r")[0].decode(errors="replace"))
        if b'"seq":0,' in lines:
            raise NotStored
        if b"PING\r" in lines:
            writer.write(b"PONG\r\n")
        missing -= lines.count(b'{"stream":')
