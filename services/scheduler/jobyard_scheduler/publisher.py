"""Publishes many messages to JetStream at once, and counts every acknowledgement."""

import asyncio
import logging
import secrets
from dataclasses import dataclass
from itertools import count

from nats.aio.msg import Msg

from jobyard.bus import LINK_ERRORS, Bus
from jobyard.errors import Unavailable
from jobyard.messages.stream import ensure_stream

log = logging.getLogger(__name__)

Message = tuple[str, str, bytes]
"""The subject, the id by which JetStream drops a repeat, and the body."""

_PATIENCE_SECONDS = 3


@dataclass
class _Wave:
    missing: int
    done: asyncio.Future[str | None]
    """None once all is stored, or else JetStream's complaint."""


class Publisher:
    """`publish_async` costs twice as much, and its futures never resolve when an acknowledgement is lost."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._inbox = f"_INBOX.{secrets.token_hex(8)}"
        self._numbers = count()
        self._waves: dict[str, _Wave] = {}
        self._complaint: str | None = None

    async def open(self) -> None:
        await self._bus.listen(f"{self._inbox}.*", self._acknowledged)

    def check_connected(self) -> None:
        if not self._bus.connected:
            raise Unavailable("NATS cannot be reached")

    async def ensure_stream(self) -> None:
        try:
            async with asyncio.timeout(1.5):
                await ensure_stream((await self._bus.client()).jetstream())
        except LINK_ERRORS as error:
            raise self._trouble(repr(error)) from None

    async def publish(self, messages: list[Message]) -> None:
        """Returns when all of them are stored. If it raises, any of them may be."""
        reply = f"{self._inbox}.{next(self._numbers)}"
        wave = self._waves[reply] = _Wave(len(messages), asyncio.get_running_loop().create_future())
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                client = await self._bus.client()
                for subject, message_id, body in messages:
                    await client.publish(subject, body, reply, {"Nats-Msg-Id": message_id})
                complaint = await wave.done
        except LINK_ERRORS as error:
            complaint = repr(error)
        finally:
            del self._waves[reply]
        if complaint:
            await self.ensure_stream()
            raise self._trouble(complaint)
        self._complaint = None

    async def _acknowledged(self, message: Msg) -> None:
        wave = self._waves.get(message.subject)
        if wave and not wave.done.done():
            wave.missing -= 1
            if not message.data or b'"error"' in message.data:
                wave.done.set_result(message.data.decode(errors="replace") or "the stream is missing")
            elif not wave.missing:
                wave.done.set_result(None)

    def _trouble(self, complaint: str) -> Unavailable:
        if complaint != self._complaint:
            log.warning("events wait in the outbox, because JetStream does not take them: %s", complaint)
        self._complaint = complaint
        return Unavailable(complaint)
