"""What the built-in tasks do, each in bounded batches. Each returns how many things it ended or deleted."""

import secrets

from jobyard.bus import Bus
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.commands import AbortOverdue
from jobyard.messages.jobs import Accepted
from jobyard.messages.leases import Lease
from jobyard.messages.settings import SYSTEM
from jobyard_scheduler.maintenance.retention import Retention
from jobyard_scheduler.maintenance.server import Chore
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.loading import system_settings
from jobyard_server.catalog.system_app import SYSTEM_ORIGIN
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_BATCH = 1_000


class Chores:
    def __init__(self, database: Database, bus: Bus) -> None:
        self._database, self._bus = database, bus
        self._retention = Retention(database)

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
        return await self._retention.delete_old_jobs()

    async def delete_old_audit_records(self, _: Lease) -> int:
        count = 0
        async with self._database.connection() as connection:
            if not (settings := await system_settings(connection, Catalog(SYSTEM))):
                return 0
            while rows := await sql.delete_audit_records.rows(
                connection, retention=settings.audit_retention, most=_BATCH
            ):
                count += len(rows)
        return count

    async def _abort_a_batch(self, app: str) -> int:
        command = encode(AbortOverdue(origin=SYSTEM_ORIGIN, key=secrets.token_hex(12)))
        return len((await self._bus.request(subjects.scheduler(app, "command"), command, Accepted)).ids)
