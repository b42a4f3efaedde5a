"""One subscriber's connection, from which it takes events through any outage."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec import structs

from jobyard.bus import Bus
from jobyard.errors import Refused, Unavailable
from jobyard.loops import is_being_cancelled
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.events import Event
from jobyard.messages.subscribers import HOLD_SECONDS, MOST_EVENTS, Fetch, Fetched, Range
from jobyard.subscription.terms import Terms

log = logging.getLogger("jobyard.subscription")

# A batch is acknowledged after this long, so this much handled work can come again after a crash.
BATCH_SECONDS = 0.02
PATIENCE_SECONDS = 10.0


@dataclass(frozen=True)
class Expired:
    """Events were deleted, for being older than `event_retention`, before a subscriber reached them."""

    subscriber: str
    count: int
    """How many, whether or not they matched its filter."""

    def __str__(self) -> str:
        return (
            f'subscriber "{self.subscriber}" may have missed events: {self.count:,} that it had not reached'
            " are older than event_retention, and gone. It goes on from the oldest kept event;"
            " read the jobs from the API to fill the gap"
        )


class Reader:
    def __init__(self, url: str, terms: Terms, on_expired: Callable[[Expired], Awaitable[None]]) -> None:
        self._name, self._on_expired = terms.name, on_expired
        self._bus = Bus(url, f"jobyard subscriber {terms.name}")
        self._subject = subjects.subscriber(terms.name, terms.filter.app)
        self._request = Fetch(
            reader=secrets.token_hex(8),
            sequence=1,
            type=terms.filter.type,
            events=list(terms.filter.events or ()) or None,
            start=terms.start,
            window=terms.window,
        )
        """The next one to send. Its `done` grows with each event that is acknowledged."""
        self._held: Range | None = None
        self._events: deque[Event] = deque()
        self._fetched_at = 0.0
        self._warning: str | None = None
        self._keeper = asyncio.create_task(self._keep_holding())
        self._asking: asyncio.Timeout | None = None
        self._closing = asyncio.Lock()
        self._closed = False

    async def next(self) -> Event | None:
        """The next event, which stays held until `acknowledge`. `None` once the reader is closed."""
        if self._events and time.monotonic() - self._fetched_at < BATCH_SECONDS and not self._closed:
            return self._events[0]
        self._resize_batches()
        while fetched := await self._fetch():
            self._held, self._fetched_at = fetched.held, time.monotonic()
            if fetched.events:
                self._events.extend(decode(event, Event) for event in fetched.events)
                return self._events[0]
            if fetched.expired:
                log.warning("%s", expired := Expired(self._name, fetched.expired))
                await self._on_expired(expired)
                self._request.done = fetched.held
        return None

    def acknowledge(self) -> None:
        if self._held and self._events:
            position = int(self._events.popleft().position or 0)
            self._request.done = structs.replace(self._held, through=position) if self._events else self._held

    async def close(self) -> None:
        """Acknowledges what is done, and gives back the rest."""
        async with self._closing:
            if self._closed:
                return
            self._closed = True
            self._keeper.cancel()
            if self._asking:
                self._asking.reschedule(0)
            try:
                if self._bus.connected:
                    with suppress(Refused):
                        await self._bus.request(self._subject, self._take_request(most=0), Fetched, 2)
            finally:
                await self._bus.close()
                await asyncio.wait([self._keeper])

    def _resize_batches(self) -> None:
        """They grow only while the loop body is quick, so slow work is acknowledged event by event."""
        if self._held:
            is_quick = time.monotonic() - self._fetched_at < BATCH_SECONDS / 2
            most = self._request.most
            self._request.most = (
                min(most * 2, MOST_EVENTS) if is_quick else max(most - len(self._events) - 1, 1)
            )

    async def _fetch(self) -> Fetched | None:
        """None once the reader is closed."""
        self._held = None
        self._events.clear()
        trouble = None
        while not self._closed:
            try:
                async with asyncio.timeout(None) as self._asking:
                    request = self._take_request(self._request.most)
                    fetched = await self._bus.request(self._subject, request, Fetched, PATIENCE_SECONDS)
            except TimeoutError:
                continue
            except Unavailable as error:
                if trouble != (trouble := str(error)):
                    log.warning('subscriber "%s" is waiting for the overview-api: %s', self._name, error)
                continue
            finally:
                self._asking = None
            self._request.joined_at, self._request.done = fetched.joined_at, None
            if fetched.warning not in (None, self._warning):
                log.warning('subscriber "%s": %s', self._name, fetched.warning)
            self._warning = fetched.warning
            return fetched
        return None

    def _take_request(self, most: int) -> bytes:
        self._request.sequence += 1
        return encode(structs.replace(self._request, most=most))

    async def _keep_holding(self) -> None:
        while not is_being_cancelled():
            await asyncio.sleep(HOLD_SECONDS / 5)
            if self._held:
                await self._bus.publish(self._subject, encode(structs.replace(self._request, keep=True)))
