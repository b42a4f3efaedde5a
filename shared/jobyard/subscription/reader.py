"""One subscriber's connection, from which it takes events through any outage."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from nats.aio.msg import Msg
from nats.js import JetStreamContext

from jobyard.bus import LINK_ERRORS, RETRY_SECONDS, Bus
from jobyard.cancels import heeding_cancels
from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.events import Event
from jobyard.names import quoted
from jobyard.subscription.bookmark import Bookmark, Expired
from jobyard.subscription.deliveries import ANSWER_SECONDS, Deliveries
from jobyard.subscription.place import Place
from jobyard.subscription.terms import Terms

log = logging.getLogger("jobyard.subscription")


class Reader:
    def __init__(self, url: str, terms: Terms, on_expired: Callable[[Expired], Awaitable[None]]) -> None:
        self._terms = terms
        self._on_expired = on_expired
        self._bus = Bus(url, f"jobyard subscriber {terms.name}")
        self._bookmark = Bookmark(self._bus, terms.name)
        self._place = Place(terms, self._bookmark, self._tell)
        self._deliveries = Deliveries(self._bus, terms.name, terms.window)
        self._holder = asyncio.create_task(self._deliveries.keep_holding())
        self._jetstream: JetStreamContext | None = None
        self._connection = 0
        self._reached = 0
        """How many of the held messages `Place` has seen."""
        self._trouble = ""
        self._in_callback = False
        self._closing = asyncio.Lock()
        self.closed = False

    async def open(self) -> None:
        await self._deliveries.listen()

    async def next(self) -> Event | None:
        """The next event, which stays held until `acknowledge`. `None` once the reader is closed."""
        while await self._fill():
            if event := self._read(self._deliveries.held[0]):
                return event
            await self.acknowledge()
        return None

    async def acknowledge(self) -> None:
        if self._deliveries.held:
            await self._bookmark.move(self._deliveries.held[0].metadata.sequence.stream)
            await self._deliveries.acknowledge_first()
            self._reached -= 1

    async def close(self) -> None:
        async with self._closing:
            self.closed = True
            self._holder.cancel()
            try:
                if self._reached > 0 and self._deliveries.held:
                    first = min(message.metadata.sequence.stream for message in self._deliveries.held)
                    await self._bookmark.move(first - 1)
                await self._deliveries.hand_back()
            finally:
                await self._bus.close()
                await asyncio.wait([self._holder])

    async def _fill(self) -> bool:
        """Waits until a message is held, and says so; or until the reader is closed."""
        patient = False
        while not self.closed and self._reached <= 0:
            try:
                with heeding_cancels():
                    await self._pull(patient)
                patient, self._trouble = True, ""
            except LINK_ERRORS as error:
                if self._in_callback:
                    raise
                await self._recover_from(error)
        return not self.closed

    async def _pull(self, patient: bool) -> None:
        if not (self._jetstream and self._bus.connected and self._connection == self._bus.connections):
            async with asyncio.timeout(ANSWER_SECONDS):
                client = await self._bus.client()
            self._connection = self._bus.connections
            self._jetstream = client.jetstream(timeout=ANSWER_SECONDS)
            await self._place.take(self._jetstream)
        elif not self._deliveries.held:
            await self._place.keep_filter(self._jetstream, has_backlog=self._deliveries.behind > 0)
        await self._deliveries.pull(patient)
        if sequences := [message.metadata.sequence.stream for message in self._deliveries.held]:
            await self._place.reach(self._jetstream, sequences)
            self._reached = len(sequences)
        elif not self.closed:
            await self._place.rest(self._jetstream)

    async def _recover_from(self, error: Exception) -> None:
        self._jetstream = None
        self._bus.check_credentials()
        self._bus.check_permissions()
        # The bus reports a lost connection itself.
        if self._bus.connected and self._connection == self._bus.connections and str(error) != self._trouble:
            self._trouble = str(error)
            log.warning('subscriber "%s" is trying again: %s', self._terms.name, error)
        await asyncio.sleep(RETRY_SECONDS)

    async def _tell(self, expired: Expired) -> None:
        log.warning("%s", expired)
        # Stays set if the callback raises, so that its own timeout is not taken for one of NATS.
        self._in_callback = True
        await self._on_expired(expired)
        self._in_callback = False

    def _read(self, message: Msg) -> Event | None:
        if not self._terms.filter.admits(message.subject):
            return None
        try:
            return decode(message.data, Event)
        except Invalid as error:
            log.warning(
                'subscriber "%s" skips message %d on %s, which is not an event: %s',
                self._terms.name,
                message.metadata.sequence.stream,
                quoted(message.subject),
                error,
            )
            return None
