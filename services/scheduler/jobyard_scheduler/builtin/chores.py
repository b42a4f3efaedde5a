"""What the built-in tasks do, each in bounded batches. Each returns how many things it ended or deleted."""

import secrets

from jobyard.bus import Bus
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.commands import AbortOverdue
from jobyard.messages.jobs import Accepted, Origin
from jobyard.messages.leases import Lease
from jobyard.messages.settings import SYSTEM, SystemSettings
from jobyard.service.catalog import Catalog
from jobyard.service.catalogs import Catalogs
from jobyard.service.database import Database, Lock
from jobyard.service.statements import Statements
from jobyard_scheduler.builtin.server import Chore

sql = Statements(__file__)

_BATCH = 1_000
_ORIGIN = Origin(caller=f"task:{SYSTEM}", started_by=f"task:{SYSTEM}")


class Chores:
    def __init__(self, database: Database, bus: Bus) -> None:
        self._database, self._bus = database, bus

    def by_name(self) -> dict[str, Chore]:
        chores = (self.abort_overdue_jobs, self.delete_old_jobs, self.delete_old_audit_records)
        return {chore.__name__: chore for chore in chores}

    async def abort_overdue_jobs(self, _: Lease) -> int:
        async with self._database.connection() as connection:
            apps = [row["app"] for row in await sql.apps_with_overdue_jobs.rows(connection)]
        count = 0
        for app in apps:
            while aborted := await self._abort_a_batch(app):
                count += aborted
        return count

    async def delete_old_jobs(self, _: Lease) -> int:
        catalogs, count = Catalogs(), 0
        async with self._database.connection() as connection:
            apps = list(await catalogs.current(connection))
        for app in apps:
            while deleted := await self._delete_a_batch(catalogs, app):
                count += deleted
        return count

    async def delete_old_audit_records(self, _: Lease) -> int:
        count = 0
        async with self._database.connection() as connection:
            settings = (await Catalogs().current(connection))[SYSTEM].settings
            assert isinstance(settings, SystemSettings)
            while rows := await sql.delete_audit_records.rows(
                connection, retention=settings.audit_retention, most=_BATCH
            ):
                count += len(rows)
        return count

    async def _abort_a_batch(self, app: str) -> int:
        command = encode(AbortOverdue(origin=_ORIGIN, key=secrets.token_hex(12)))
        return len((await self._bus.request(subjects.scheduler(app, "command"), command, Accepted)).ids)

    async def _delete_a_batch(self, catalogs: Catalogs, app: str) -> int:
        """Under the app's lock, so that a job is not deleted while it is retried, or its retention raised."""
        async with self._database.locked(Lock.APP, app) as connection:
            types, tasks = _retentions((await catalogs.current(connection))[app])
            return len(await sql.delete_jobs.rows(connection, app=app, types=types, tasks=tasks, most=_BATCH))


def _retentions(catalog: Catalog) -> tuple[dict[str, float], dict[str, float | None]]:
    """In seconds, by type, and by id for tasks with their own. Invalid settings delete nothing."""
    types = {
        name: each.settings.retention.total_seconds()
        for name, each in catalog.types.items()
        if not each.problem
    }
    tasks = {
        str(task.id): None if task.problem else task.settings.retention.total_seconds()
        for task in catalog.tasks.values()
        if task.problem or "retention" in task.given
    }
    return types, tasks
