"""The services' logs, metrics and exporters."""
