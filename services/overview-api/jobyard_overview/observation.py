"""A span and a duration for each request. Both name the route, and neither has the query or the body."""

import time
from contextlib import nullcontext
from http import HTTPMethod

from aiohttp import web
from aiohttp.typedefs import Handler

from jobyard.tracing import (
    Attributes,
    current_tracer,
    mark_failed,
    start_span,
    valid_traceparent,
    within,
)
from jobyard_server.telemetry.metrics import REQUEST_SECONDS, Histogram

_REQUESTS = Histogram(
    "http.server.request.duration",
    REQUEST_SECONDS,
    "How long the API and the dashboard took to answer",
    "http.request.method",
    "http.route",
    "http.response.status_code",
)


def traceparent_in(request: web.Request) -> str | None:
    return valid_traceparent(request.headers.get("traceparent"))


@web.middleware
async def observing(request: web.Request, handler: Handler) -> web.StreamResponse:
    """It goes first, so that it sees errors as the responses that they become."""
    resource = request.match_info.route.resource
    route = resource.canonical if resource else ""
    if route in ("/healthz", "/readyz"):
        return await handler(request)
    method = request.method if request.method in HTTPMethod.__members__ else "_OTHER"
    span, began = None, time.monotonic()
    if tracer := current_tracer():
        attributes: Attributes = {"http.request.method": method, "url.scheme": request.scheme}
        if route:
            attributes |= {"http.route": route, "url.path": request.rel_url.raw_path}
        span = start_span(tracer, f"{method} {route}".strip(), "SERVER", traceparent_in(request), attributes)
    with within(span) if span else nullcontext():
        response = await handler(request)
        if span:
            span.set_attribute("http.response.status_code", response.status)
            if response.status >= 500:
                mark_failed(span, str(response.status))
    # A stream lasts as long as its reader stays.
    if response.content_type != "text/event-stream":
        _REQUESTS.record((method, route, str(response.status)), time.monotonic() - began)
    return response
