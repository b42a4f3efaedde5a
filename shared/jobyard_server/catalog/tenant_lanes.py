"""A change to a queue's `per_tenant` waits until the queue is empty, so that no job ever changes its lane."""

from typing import Any

from asyncpg import Connection

from jobyard_server.catalog.defined import Defined
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


def has_pending_change(queue: Defined[Any]) -> bool:
    return (queue.given.get("per_tenant") is True) != queue.lanes_per_tenant


async def apply_pending_changes(connection: Connection, app: str, version: int) -> bool:
    """Under the app's lock. Returns whether any queue has changed, and the app now has this version."""
    return bool(await sql.apply.value(connection, app=app, version=version))
