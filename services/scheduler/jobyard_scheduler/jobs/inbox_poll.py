"""Wakes an app's loop soon after a transaction has committed jobs to the inbox.

One query serves all apps. NOTIFY would be quicker, but it makes the callers' commits wait for each other
under a lock of the whole server, cannot be part of a prepared transaction, and does not cross a pooler.
"""

from collections.abc import Callable

from jobyard_server.database.pool import Database
from jobyard_server.runtime.loops import repeat

_SECONDS_BETWEEN_POLLS = 0.04


async def poll_inbox(database: Database, wake: Callable[[str | None], None]) -> None:
    """`wake` is given an app, or None for all."""
    snapshot: str | None = None

    async def poll() -> None:
        nonlocal snapshot
        is_first = snapshot is None
        async with database.connection() as connection:
            [(apps, snapshot)] = await connection.fetch("SELECT * FROM jobyard.inbox_arrivals($1)", snapshot)
        for app in [None] if is_first else apps:
            wake(app)

    await repeat("polling the inbox", poll, _SECONDS_BETWEEN_POLLS)
