"""Jobyard's drain rate, start latency and idle cost, beside PgQueuer, and how it bears large numbers."""
