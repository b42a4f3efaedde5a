"""Wakes an app's desk when a transaction commits jobs to the inbox. Each cycle's turn backs this up."""

from collections.abc import Callable

from asyncpg import Connection

from jobyard.service.database import Database
from jobyard.service.sentinel import stand_guard


async def listen_for_inbox_notices(database: Database, wake: Callable[[str], None]) -> None:
    """Not behind a pooler, which would hand the notices to whichever of its clients has the session next."""

    async def listen(connection: Connection) -> None:
        await connection.add_listener("jobyard_inbox", lambda _, __, ___, app: wake(str(app)))

    await stand_guard(database, listen)
