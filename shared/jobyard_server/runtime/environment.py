"""The variables that services read. A message names the variable and never shows its value."""

import os
from collections.abc import Mapping
from datetime import timedelta

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.nats_access import Access
from jobyard_server.database.url import EXAMPLE, check


def database_url() -> str:
    if not (url := os.environ.get("JOBYARD_DATABASE_URL", "").strip()):
        raise Invalid(f"JOBYARD_DATABASE_URL is not set: write it like {EXAMPLE}")
    check(url)
    return url


def nats_url(variables: Mapping[str, str] = os.environ) -> str:
    if url := variables.get("JOBYARD_NATS_URL"):
        # Checked now, because an executor connects only after its app's start-up, which may take long.
        Access(url)
        return url
    raise Invalid("JOBYARD_NATS_URL is not set: write it like nats://user:password@host:4222")


def admin_token() -> str | None:
    token = os.environ.get("JOBYARD_ADMIN_TOKEN", "").strip()
    if 0 < len(token) < 16:
        raise Invalid("JOBYARD_ADMIN_TOKEN is too short: give it 16 characters or more")
    if not token.isprintable():
        raise Invalid("JOBYARD_ADMIN_TOKEN has a line break or another character that no header can carry")
    return token or None


def lease() -> timedelta:
    try:
        span = Duration.parse(os.environ.get("JOBYARD_LEASE") or "15s")
    except Invalid as error:
        raise Invalid(f"JOBYARD_LEASE: {error}") from None
    if span < timedelta(seconds=1):
        raise Invalid("JOBYARD_LEASE is too short: give it 1s or more")
    return span


def stream_replicas() -> int | None:
    """None leaves it to whoever runs NATS."""
    text = os.environ.get("JOBYARD_STREAM_REPLICAS", "").strip()
    if text not in ("", *"12345"):
        raise Invalid("JOBYARD_STREAM_REPLICAS is malformed: give a number from 1 to 5")
    return int(text) if text else None
