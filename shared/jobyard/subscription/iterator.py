"""`jobyard.subscribe`, and what it returns."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from typing import Self

from jobyard.client.addresses import addresses
from jobyard.client.recorders import check_not_recording
from jobyard.errors import Invalid
from jobyard.messages.events import Event
from jobyard.messages.subscribers import Start
from jobyard.subscription.reader import Expired, Reader
from jobyard.subscription.terms import Filter, Terms
from jobyard.tracing import current_tracer


def subscribe(
    name: str,
    *,
    app: str | None = None,
    type: str | None = None,
    events: Iterable[str] | None = None,
    start: Start = "oldest",
    window: int = 1,
    on_expired: Callable[[Expired], object] | None = None,
) -> "Subscription":
    """Events for `async for`, at least once each, shared among the subscribers called `name`.

    An event is acknowledged when the loop asks for the next. After an exception, a `break`, a `return`
    or the death of the process, the event in hand comes again.

    `app`, `type` (a job type or a task) and `events` narrow what comes. `start` says where a new name
    begins. `window` is how many of the name's subscribers may work at once: above 1, events can be handled
    out of order. `on_expired`, a function or coroutine function, is called when events that the name had not
    reached were deleted for their age.
    """
    if on_expired is not None and not callable(on_expired):
        raise Invalid("on_expired cannot be called: pass a function that takes one argument")
    return Subscription(Terms(name, Filter.checked(app, type, events), start, window), on_expired)


class Subscription:
    """Connects when a loop begins, and lets go when it ends. `async with` waits until it has."""

    def __init__(self, terms: Terms, on_expired: Callable[[Expired], object] | None) -> None:
        self._terms = terms
        self._on_expired = on_expired
        self._readers: set[Reader] = set()
        self._stepped: AsyncGenerator[Event, None] | None = None

    def __aiter__(self) -> AsyncIterator[Event]:
        # Only the loop refers to this generator, so leaving the loop closes it even if the subscription
        # is kept. One that lived on would hold its event, and so stop the whole name, for ever.
        if tracer := current_tracer():
            from jobyard.subscription.traced import TracedEvents

            return TracedEvents(tracer, self._terms.name, self._events())
        return self._events()

    async def __anext__(self) -> Event:
        """For `anext`. The event is held until the next call or `aclose`."""
        self._stepped = self._stepped or self._events()
        try:
            return await anext(self._stepped)
        except BaseException:
            self._stepped = None
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Hands back what is held, disconnects, and ends any loop over this subscription."""
        for reader in list(self._readers):
            await reader.close()
        if self._stepped and not self._stepped.ag_running:  # type: ignore[attr-defined]
            await self._stepped.aclose()

    async def _events(self) -> AsyncGenerator[Event, None]:
        check_not_recording()
        reader = Reader(_nats_url(), self._terms, self._tell)
        self._readers.add(reader)
        try:
            while event := await reader.next():
                yield event
                reader.acknowledge()
        finally:
            await reader.close()
            self._readers.discard(reader)

    async def _tell(self, expired: Expired) -> None:
        if self._on_expired and inspect.isawaitable(told := self._on_expired(expired)):
            await told


def _nats_url() -> str:
    if url := addresses("JOBYARD_NATS_URL").get("JOBYARD_NATS_URL"):
        return url
    raise Invalid("subscribing needs JOBYARD_NATS_URL: set it, or run `jobyard dev` in this folder")
