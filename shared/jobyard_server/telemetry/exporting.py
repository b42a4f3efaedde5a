"""Starts the exporters that the `OTEL_*` variables ask for, if any, and gives them their last moment."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable

from jobyard.tracing import current_tracer
from jobyard_server.telemetry.metrics import Reading
from jobyard_server.telemetry.variables import Signal, otlp_variable

log = logging.getLogger(__name__)

THREAD_PREFIX = "Otel"
"""How the names of the SDK's threads begin, and of those started here."""

_meter_flushes: list[Callable[[], object]] = []
_flushing: list[threading.Thread] = []


def export_traces(service: str) -> None:
    """Sets the global tracer provider, unless the application has."""
    if (names := _exporter_names("traces")) and not _has_tracer_provider():
        from jobyard_server.telemetry.providers import start_tracer_provider

        start_tracer_provider(service, names)


def export_metrics(service: str, read: Callable[[], list[Reading]], *, has_probe_port: bool) -> None:
    """Through a meter provider that is not the global one. Its thread calls `read`."""
    names = _exporter_names("metrics")
    if "prometheus" in names and not has_probe_port:
        log.warning("OTEL_METRICS_EXPORTER names prometheus, but only --probe-port serves /metrics")
    if os.environ.get("OTEL_LOGS_EXPORTER", "").lower() not in ("", "none", "console"):
        log.warning("OTEL_LOGS_EXPORTER does not apply to Jobyard's log, which goes to standard error")
    if pushed := [name for name in names if name != "prometheus"]:
        from jobyard_server.telemetry.providers import start_meter_provider

        _meter_flushes.append(start_meter_provider(service, pushed, read).force_flush)


def flush(seconds: float) -> None:
    """Sends what is buffered, and waits at most this long. While the last flush is stuck, it does nothing.

    The SDK ignores its own timeout, and tries a dead collector for ten seconds.
    """
    if any(thread.is_alive() for thread in _flushing):
        return
    flushes = list(_meter_flushes)
    if current_tracer():
        from opentelemetry.trace import get_tracer_provider

        flushes += filter(None, [getattr(get_tracer_provider(), "force_flush", None)])
    _flushing[:] = [
        threading.Thread(target=each, name=f"{THREAD_PREFIX}Flush", daemon=True) for each in flushes
    ]
    for thread in _flushing:
        thread.start()
    give_up = time.monotonic() + seconds
    for thread in _flushing:
        thread.join(give_up - time.monotonic())


def _exporter_names(signal: Signal) -> list[str]:
    """OTLP is the default only once something about it is set, so that nothing calls localhost unasked."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    default = "otlp" if any(otlp_variable(signal, each)[1] for each in ("ENDPOINT", "PROTOCOL")) else ""
    names = (os.environ.get(f"OTEL_{signal.upper()}_EXPORTER") or default).lower().split(",")
    return [name for name in map(str.strip, names) if name not in ("", "none")]


def _has_tracer_provider() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry.trace import ProxyTracerProvider, get_tracer_provider

    return not isinstance(get_tracer_provider(), ProxyTracerProvider)
