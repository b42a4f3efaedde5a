"""Sets up the SDK, which reads most `OTEL_*` variables itself. A message never shows a variable's value."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry import trace
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.util.re import parse_env_headers

from jobyard.errors import Invalid
from jobyard_server.telemetry.metrics import Reading
from jobyard_server.telemetry.producer import Producer
from jobyard_server.telemetry.variables import Signal, otlp_variable

_OTLP_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def start_tracer_provider(service: str, names: list[str]) -> None:
    with _naming_the_cause():
        # Not the SDK's own flush at exit, which a dead collector would hold up.
        provider = TracerProvider(resource=_resource(service), shutdown_on_exit=False)
        for name in names:
            provider.add_span_processor(BatchSpanProcessor(_exporter("traces", name)))
    trace.set_tracer_provider(provider)


def start_meter_provider(service: str, names: list[str], read: Callable[[], list[Reading]]) -> MeterProvider:
    deltas = otlp_variable("metrics", "TEMPORALITY_PREFERENCE")[1].lower() in ("delta", "lowmemory")
    with _naming_the_cause():
        readers = [
            PeriodicExportingMetricReader(Producer(_exporter("metrics", name), read, deltas=deltas))
            for name in names
        ]
        provider = MeterProvider(readers, _resource(service), shutdown_on_exit=False)
    # The SDK calls an exporter only if it has collected something. This is never sent.
    provider.get_meter("jobyard").create_observable_gauge("placeholder", [lambda _: [Observation(0)]])
    return provider


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except Invalid:
        raise
    except ValueError as error:
        raise Invalid(f"an OTEL_* variable is malformed: {error}") from None


def _resource(service: str) -> Resource:
    given = Resource.create()
    if not str(given.attributes["service.name"]).startswith("unknown_service"):
        return given
    return given.merge(
        Resource({"service.name": f"jobyard-{service}", "service.version": version("jobyard")})
    )


def _exporter(signal: Signal, name: str) -> Any:
    installed = entry_points(group=f"opentelemetry_{signal}_exporter")
    if name == "otlp":
        name = _otlp_exporter(signal, installed.names)
    if name not in installed.names:
        raise Invalid(
            f"OTEL_{signal.upper()}_EXPORTER names an exporter that is not installed:"
            " give otlp, console or none"
        )
    return installed[name].load()()


def _otlp_exporter(signal: Signal, installed: set[str]) -> str:
    variable, protocol = otlp_variable(signal, "PROTOCOL")
    if not (name := _OTLP_EXPORTERS.get(protocol.lower() or "http/protobuf")):
        raise Invalid(f"{variable} is not supported: give http/protobuf or grpc")
    if name not in installed:
        raise Invalid(
            f"{variable} asks for gRPC: install opentelemetry-exporter-otlp-proto-grpc,"
            " or give http/protobuf and the collector's HTTP port (usually 4318)"
        )
    variable, endpoint = otlp_variable(signal, "ENDPOINT")
    if endpoint and name == "otlp_proto_http" and not re.match(r"https?://[^/\s]", endpoint):
        raise Invalid(f"{variable} is malformed: write it like http://collector:4318")
    variable, headers = otlp_variable(signal, "HEADERS")
    # It would log a malformed header, key and all, and go on without it.
    logging.getLogger(parse_env_headers.__module__).disabled = True
    if not all(parse_env_headers(each, liberal=True) for each in headers.split(",") if each.strip()):
        raise Invalid(f"{variable} is malformed: write it like name=value,name=value")
    return name
