"""Spans by the messaging conventions, made with whichever tracer provider the process has.

A process that has not imported OpenTelemetry has no provider and no current span, so nothing here imports it
to look. No span gets an exception's text, which may quote a job's arguments.
"""

import functools
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

Attributes = dict[str, str | int]
Operation = Literal["create", "send", "process"]

_VALID = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?=-|\Z)"
)


def valid_traceparent(text: str | None) -> str | None:
    """From a header or a variable, where the W3C's rule is to ignore a malformed one."""
    match = _VALID.match(text or "")
    return "-".join(("00", *match.groups())) if match else None


def current_tracer() -> "Tracer | None":
    if "opentelemetry.trace" not in sys.modules:
        return None
    import opentelemetry.trace as trace

    return _tracer_of(trace.get_tracer_provider())


def current_traceparent() -> str | None:
    if "opentelemetry.trace" not in sys.modules:
        return None
    import opentelemetry.trace as trace

    return traceparent_of(trace.get_current_span())


def traceparent_of(span: "Span") -> str | None:
    ids = span.get_span_context()
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}" if ids.is_valid else None


def start_span(tracer: "Tracer", name: str, kind: str, parent: str | None, attributes: Attributes) -> "Span":
    """With no `parent` it starts a trace, whatever span is current."""
    from opentelemetry.trace import SpanKind
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    # The current span knows more than its traceparent says: its tracestate, and that it is local.
    is_current = parent == current_traceparent()
    context = None if is_current else TraceContextTextMapPropagator().extract({"traceparent": parent or ""})
    return tracer.start_span(name, context, SpanKind[kind], attributes)


def start_messaging_span(
    tracer: "Tracer", operation: Operation, destination: str | None, parent: str | None, more: Attributes
) -> "Span":
    attributes: Attributes = {
        "messaging.system": "jobyard",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
    }
    if destination:
        attributes["messaging.destination.name"] = destination
    name = f"{operation} {destination}" if destination else operation
    kind = "CONSUMER" if operation == "process" else "PRODUCER"
    return start_span(tracer, name, kind, parent, attributes | more)


def mark_failed(span: "Span", error_type: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


@contextmanager
def within(span: "Span") -> Iterator["Span"]:
    """Makes the span current, and then ends it."""
    from opentelemetry.trace import use_span

    with use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield span
        except Exception as error:
            mark_failed(span, type(error).__name__)
            raise


def sending(app: str | None, type: str | None, parent: str | None) -> AbstractContextManager["Span | None"]:
    """The span of an enqueue, if the process has a provider. A batch may have no one app or type."""
    if not (tracer := current_tracer()):
        return nullcontext()
    attributes: Attributes = {"jobyard.app": app} if app else {}
    return within(start_messaging_span(tracer, "send", type, parent, attributes))


def continuing(parent: str | None) -> AbstractContextManager[object]:
    """Makes a span of another process the current one."""
    if not parent:
        return nullcontext()
    from opentelemetry.trace import get_current_span, use_span
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return use_span(get_current_span(TraceContextTextMapPropagator().extract({"traceparent": parent})))


@functools.cache
def _tracer_of(provider: "TracerProvider") -> "Tracer | None":
    from opentelemetry.trace import NoOpTracer, ProxyTracer

    tracer = provider.get_tracer("jobyard")
    return None if isinstance(tracer, NoOpTracer | ProxyTracer) else tracer
