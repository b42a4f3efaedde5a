"""What an attempt leaves in traces, metrics and the executor's log. None of it has the error's text."""

import logging
from typing import TYPE_CHECKING

from jobyard.messages.leases import Lease, Outcome
from jobyard.tracing import Attributes, mark_failed, start_messaging_span, traceparent_of
from jobyard_executor.handlers.endings import FAILURES
from jobyard_executor.handlers.failures import HOOK_SECONDS
from jobyard_server.telemetry.metrics import JOB_SECONDS, Gauge, Histogram

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

log = logging.getLogger(__name__)

ATTEMPTS = Histogram(
    "jobyard.attempt.duration", JOB_SECONDS, "How long attempts took, by outcome", "app", "type", "outcome"
)
SLOTS = Gauge("jobyard.executor.slots", "{slot}", "This server's slots, used and free", "app", "state")
CHILDREN = Gauge("jobyard.executor.children", "{process}", "Processes for plain handlers", "app")


def begin_span(tracer: "Tracer", app: str, lease: Lease) -> "Span":
    """Makes it current for the rest of this task. The lease then names it, for a child process."""
    from opentelemetry import context, trace

    attributes: Attributes = {
        "messaging.message.id": str(lease.job_id),
        "messaging.consumer.group.name": app,
        "jobyard.app": app,
        "jobyard.attempt": lease.attempt,
    }
    if lease.tenant:
        attributes["jobyard.tenant"] = lease.tenant
    if lease.lane:
        attributes["jobyard.queue"] = lease.lane[1]
    span = start_messaging_span(tracer, "process", lease.type, lease.traceparent, attributes)
    context.attach(trace.set_span_in_context(span))
    lease.traceparent = traceparent_of(span) or lease.traceparent
    return span


def end_span(span: "Span", outcome: Outcome) -> None:
    span.set_attribute("jobyard.outcome", outcome.kind)
    if outcome.kind in FAILURES:
        mark_failed(span, _error_type(outcome))
    span.end()


def log_failure(app: str, lease: Lease, outcome: Outcome) -> None:
    log.warning(
        "attempt %d of job %d (%s) failed: %s", lease.attempt, lease.job_id, lease.type, _error_type(outcome),
        extra={
            "app": app, "type": lease.type, "job_id": lease.job_id, "attempt": lease.attempt,
            "traceparent": lease.traceparent,
        },
    )  # fmt: skip


def log_slow_hook(lease: Lease) -> None:
    log.warning("on_failure has not returned after %d s, for job %d", HOOK_SECONDS, lease.job_id)


def _error_type(outcome: Outcome) -> str:
    """The text of an `error` begins with the exception's class, or is a sentence about its process."""
    name = (outcome.error or "").partition(":")[0].partition(";")[0]
    return name if outcome.kind == "error" and name.isidentifier() else outcome.kind
