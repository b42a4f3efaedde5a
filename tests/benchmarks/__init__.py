"""Jobyard's drain rate, start latency and idle cost, beside PgQueuer on the same PostgreSQL."""
