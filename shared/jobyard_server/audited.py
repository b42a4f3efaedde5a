"""A record for the audit log."""

from typing import Any

from msgspec import Struct


class Audited(Struct, kw_only=True):
    """Who did what. It never holds a job's or a task's arguments."""

    by: str
    action: str
    app: str | None
    kind: str
    name: str
    tenant: str | None = None
    before: Any = None
    after: Any = None
