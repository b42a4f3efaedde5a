"""Deletes finished jobs that are past their retention, and holds up their app's turns only for moments."""

import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from asyncpg import Connection, Record

from jobyard.errors import Conflict
from jobyard_server.catalog.catalog import Catalog, Stamp
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.database.pool import Database, Lock, also_lock
from jobyard_server.database.statements import Statements
from jobyard_server.figures.counting import count_all

sql = Statements(__file__)

_BATCH = 2_000
_START = datetime.min.replace(tzinfo=UTC)
_REMEMBER_SECONDS = 3600


class Shelf(NamedTuple):
    """The jobs that one setting keeps: a type's, or those of a task that has its own."""

    app: str
    type: str | None
    task_id: int | None


class Retention:
    def __init__(self, database: Database) -> None:
        self._database, self._catalogs = database, Catalogs()
        # Starting from these skips the deleted rows that an old snapshot keeps in the index.
        self._cleared_until: dict[Shelf, datetime] = {}
        self._forget_at = 0.0
        self._by_app: dict[str, tuple[Stamp, dict[Shelf, timedelta | None]]] = {}
        """Each app's retentions, with the version of its catalog that they come from."""
        self._counted_until: dict[str, datetime] = {}
        """A job that ended later stays for now, because the figures do not have it yet."""

    async def delete_old_jobs(self) -> int:
        if time.monotonic() > self._forget_at:
            self._cleared_until, self._forget_at = {}, time.monotonic() + _REMEMBER_SECONDS
        async with self._database.connection() as connection:
            catalogs = await self._catalogs.current(connection)
        self._counted_until = await count_all(self._database)
        shelves = [shelf for catalog in catalogs.values() for shelf in _retentions(catalog)]
        return sum([await self._clear(shelf) for shelf in shelves])

    async def _clear(self, shelf: Shelf) -> int:
        count, has_kept_any = 0, False
        after = self._cleared_until.get(shelf, _START), 0
        while True:
            try:
                rows, deleted = await self._delete_a_batch(shelf, after)
            except Conflict:
                continue
            count += deleted
            has_kept_any |= deleted < len(rows)
            if rows and not has_kept_any:
                self._cleared_until[shelf] = rows[-1]["finished_at"]
            if len(rows) < _BATCH:
                return count
            after = rows[-1]["finished_at"], rows[-1]["id"]

    async def _delete_a_batch(self, shelf: Shelf, after: tuple[datetime, int]) -> tuple[list[Record], int]:
        """The old jobs that it looked at, and how many it deleted. `Conflict` if one came to be needed."""
        async with self._database.locked(Lock.RETENTION, shelf.app) as connection:
            retentions = await self._in_force(connection, shelf.app)
            if (retention := retentions.get(shelf)) is None:
                return [], 0
            statement = sql.old_runs if shelf.task_id else sql.old_jobs
            span = {"at": after[0], "id": after[1], "counted_until": self._counted_until[shelf.app]}
            rows = await statement.rows(
                connection, **shelf._asdict(), **span, retention=retention, most=_BATCH
            )
            # A type's jobs include the runs of tasks that have a shelf of their own.
            own = [
                row
                for row in rows
                if shelf.task_id or Shelf(shelf.app, None, row["task_id"]) not in retentions
            ]
            own = await not_kept(connection, shelf.app, own)
            if not own:
                return rows, 0
            # No turn changes a completed job that is no flow, so those go first. Others may yet be retried.
            completed = await delete_unless_needed(connection, [row for row in own if row["is_final"]])
            await also_lock(connection, Lock.APP, shelf.app)
            latest = await self._in_force(connection, shelf.app)
            has_changed = latest is not retentions and latest != retentions
            if has_changed or await sql.any_needed.value(connection, ids=completed):
                raise Conflict("a job is to be kept after all")
            others = await delete_unless_needed(connection, [row for row in own if not row["is_final"]])
            return rows, len(completed) + len(others)

    async def _in_force(self, connection: Connection, app: str) -> dict[Shelf, timedelta | None]:
        catalog = (await self._catalogs.current(connection))[app]
        if app not in self._by_app or self._by_app[app][0] != catalog.stamp:
            self._by_app[app] = catalog.stamp, _retentions(catalog)
        return self._by_app[app][1]


async def not_kept(connection: Connection, app: str, rows: list[Record]) -> list[Record]:
    """Leaves out the dependencies of jobs that have yet to be admitted."""
    if not rows:
        return []
    free = set(await sql.not_kept.value(connection, app=app, ids=[row["id"] for row in rows]))
    return [row for row in rows if row["id"] in free]


async def delete_unless_needed(connection: Connection, rows: list[Record]) -> list[int]:
    if not rows:
        return []
    ids = [row["id"] for row in rows]
    return list(await sql.delete.value(connection, ids=ids, latest=rows[-1]["finished_at"]))


def _retentions(catalog: Catalog) -> dict[Shelf, timedelta | None]:
    """Invalid settings delete nothing."""
    types = {Shelf(catalog.app, name, None): each for name, each in catalog.types.items()}
    tasks = {
        Shelf(catalog.app, None, task.id): task
        for task in catalog.tasks.values()
        if task.problem or "retention" in task.given
    }
    return {
        shelf: None if each.problem else each.settings.retention
        for kind in (types, tasks)
        for shelf, each in kind.items()
    }
