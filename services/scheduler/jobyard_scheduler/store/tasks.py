"""Reads and writes tasks' states."""

from collections.abc import Collection
from datetime import datetime

from asyncpg import Connection

from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.error_pause import Tally
from jobyard_scheduler.rules.task_state import TaskState
from jobyard_server.database.statements import Statements

_COLUMNS = TaskState.__struct_fields__
sql = Statements(
    __file__, columns=", ".join(_COLUMNS), excluded=", ".join(f"excluded.{name}" for name in _COLUMNS)
)


async def states(connection: Connection, app: str, ids: Collection[int] | None = None) -> list[TaskState]:
    """All of the app's, unless `ids` are given."""
    rows = await (sql.of_app if ids is None else sql.by_ids).rows(connection, app=app, ids=list(ids or ()))
    return [TaskState(**row) for row in rows]


async def oldest_in_windows(connection: Connection, starts: dict[int, datetime]) -> dict[int, Tally]:
    if not starts:
        return {}
    rows = await sql.oldest_in_windows.rows(connection, ids=list(starts), starts=list(starts.values()))
    return {task_id: Tally(runs, failures) for task_id, runs, failures in rows}


async def write(connection: Connection, changes: Changes) -> None:
    app = changes.catalog.app
    if kept := [state for state in changes.tasks.values() if state]:
        await sql.write.rows(connection, app=app, states=kept, tallies=changes.tallies, now=changes.now)
    if gone := [task_id for task_id, state in changes.tasks.items() if not state]:
        await sql.delete.rows(connection, app=app, ids=gone)
