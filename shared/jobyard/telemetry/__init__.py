"""Traces, metrics and logs. Only the modules that export import the OpenTelemetry SDK."""
