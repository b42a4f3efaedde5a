"""Runs each pass of a subscriber's loop in a span that continues the event's trace."""

from collections.abc import AsyncGenerator
from typing import Self

from opentelemetry import context, trace

from jobyard.messages.events import Event
from jobyard.tracing import Attributes, start_messaging_span


class TracedEvents:
    """Not a generator: asyncio closes those in another task, which would leave the span current here."""

    def __init__(self, tracer: trace.Tracer, name: str, events: AsyncGenerator[Event, None]) -> None:
        self._tracer, self._name, self._events = tracer, name, events
        self._span: trace.Span | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        self._end(acknowledged=True)
        event = await anext(self._events)
        attributes: Attributes = {
            "messaging.consumer.group.name": self._name,
            "messaging.message.id": event.id,
            "cloudevents.event_id": event.id,
            "cloudevents.event_source": event.source,
            "cloudevents.event_type": event.type,
            "cloudevents.event_subject": event.subject,
        }
        self._span = start_messaging_span(self._tracer, "process", event.type, event.traceparent, attributes)
        self._outside, self._inside = context.get_current(), trace.set_span_in_context(self._span)
        context.attach(self._inside)
        return event

    async def aclose(self) -> None:
        self._end(acknowledged=False)
        await self._events.aclose()

    def __del__(self) -> None:
        """Leaving the loop drops the only reference, so this runs there and then."""
        self._end(acknowledged=False)

    def _end(self, *, acknowledged: bool) -> None:
        if span := self._span:
            self._span = None
            # Not `detach`, which fails if another task took the step, as under `asyncio.wait_for`.
            if context.get_current() is self._inside:
                context.attach(self._outside)
            span.set_attribute("jobyard.acknowledged", acknowledged)
            span.end()
