"""OpenTelemetry's variables, each of which can be set for one signal or for all."""

import os
from typing import Literal

Signal = Literal["traces", "metrics"]


def otlp_variable(signal: Signal, setting: str) -> tuple[str, str]:
    """The name and value of the signal's own variable, or else of the general one."""
    own, general = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{setting}", f"OTEL_EXPORTER_OTLP_{setting}"
    name = own if os.environ.get(own) else general
    return name, os.environ.get(name, "").strip()
