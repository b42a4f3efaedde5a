"""Cancels a tenant's work, and deletes all that is stored of it. Each step is safe to take again."""

import asyncio
import secrets
import time
from collections.abc import Iterable
from typing import Any

from jobyard import limits
from jobyard.messages import subjects
from jobyard.messages.changes import DeleteTenant
from jobyard.messages.commands import ActInBulk, BulkVerb
from jobyard.messages.jobs import Accepted
from jobyard.messages.settings import SYSTEM
from jobyard.messages.tenants import DeletedJobs, DeleteJobs, Deletion
from jobyard.messages.tokens import RevokeToken
from jobyard_overview.calls import Call
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.pool import Lock
from jobyard_server.database.statements import Statements
from jobyard_server.figures.counting import count_all

sql = Statements(__file__)

_SECONDS_A_CALL = 10
_SECONDS_FOR_HANDLERS_TO_STOP = 2
_JOBS_NAMED = 5


class Departure:
    """`only_apps` is None if the tenant leaves all apps, those that are declared later too."""

    def __init__(
        self, call: Call, tenant: str, catalogs: Iterable[Catalog], only_apps: list[str] | None
    ) -> None:
        self._call, self._database, self._tenant = call, call.backend.database, tenant
        self._catalogs, self._only_apps = {each.app: each for each in catalogs}, only_apps
        self._stop_at = time.monotonic() + _SECONDS_A_CALL
        self._hashes: dict[str, str] = {}

    async def survey(self, *, counts_jobs: bool) -> Deletion:
        found, of_tenant = Deletion(), {"tenant": self._tenant, "apps": list(self._catalogs)}
        async with self._database.connection() as connection:
            apps = {row["app"] for row in await sql.apps.rows(connection, **of_tenant)}
            found.jobs = await sql.count.value(connection, **of_tenant) if counts_jobs else 0
            tokens = await sql.tokens.rows(connection, tenant=self._tenant, apps=self._only_apps)
        for app, catalog in self._catalogs.items():
            tasks = sum(task.tenant == self._tenant for task in catalog.tasks.values())
            found.tasks += tasks
            found.apps += [app] if tasks or app in apps or self._tenant in catalog.tenants else []
        for token in (
            each for each in tokens if not self._call.caller.exceeded_by(each["apps"], each["tenants"])
        ):
            (found.tokens if token["reaches_no_more"] else found.shared_tokens).append(token["name"])
        self._hashes = {token["name"]: token["hash"] for token in tokens}
        return found

    async def carry_out(self) -> Deletion:
        """As much as fits into one call."""
        found = await self.survey(counts_jobs=False)
        for app in found.apps:
            # So that none of its jobs starts while the others are canceled.
            await self._tell_settings(app, jobs_are_gone=False)
        for name in found.tokens:
            revoke = RevokeToken(**self._edit(), name=name, hash=self._hashes[name])
            await self._call.ask(subjects.settings(SYSTEM, "revoke_token"), revoke, bool)
        give_up = time.monotonic() + _SECONDS_FOR_HANDLERS_TO_STOP
        while left := await self._left(found.apps):
            if time.monotonic() > give_up:
                found.waits_for = left if time.monotonic() < self._stop_at else []
                return found
            found.jobs += await self._cancel_and_delete(found.apps)
            await asyncio.sleep(0.1)
        await self._forget()
        for app in found.apps:
            await self._tell_settings(app, jobs_are_gone=True)
        found.done = True
        return found

    async def _cancel_and_delete(self, apps: list[str]) -> int:
        for app in apps:
            await self._act_on_all(app, "cancel")
            # These block lanes, which other tenants may share.
            await self._act_on_all(app, "delete")
        # The figures of all tenants together go on counting its jobs.
        await count_all(self._database)
        return sum([await self._delete_finished(app) for app in apps])

    async def _act_on_all(self, app: str, verb: BulkVerb) -> None:
        statement, after = sql.unfinished if verb == "cancel" else sql.in_lanes, 0
        while time.monotonic() < self._stop_at:
            async with self._database.connection() as connection:
                ids = await statement.value(
                    connection, app=app, tenant=self._tenant, after=after, most=limits.PAGE_ROWS
                )
            if not ids:
                return
            command = ActInBulk(
                origin=self._call.caller.origin, key=secrets.token_hex(12), verb=verb, job_ids=ids
            )
            await self._call.ask(subjects.scheduler(app, "command"), command, Accepted)
            after = ids[-1]

    async def _delete_finished(self, app: str) -> int:
        count, request = 0, DeleteJobs(tenant=self._tenant)
        while time.monotonic() < self._stop_at:
            batch = await self._call.ask(subjects.scheduler(app, "delete_jobs"), request, DeletedJobs)
            count, request.after = count + batch.count, batch.next
            if not batch.next:
                break
        return count

    async def _left(self, apps: list[str]) -> list[int]:
        async with self._database.connection() as connection:
            rows = await sql.left.rows(connection, tenant=self._tenant, apps=apps, most=_JOBS_NAMED)
        return [row["id"] for row in rows]

    async def _forget(self) -> None:
        """Failures that have yet to be counted would bring the tenant back into the figures."""
        await count_all(self._database)
        async with self._database.locked(Lock.FIGURES, "") as connection:
            await sql.forget.rows(
                connection, tenant=self._tenant, apps=list(self._catalogs), everywhere=self._only_apps is None
            )

    async def _tell_settings(self, app: str, *, jobs_are_gone: bool) -> None:
        request = DeleteTenant(**self._edit(), tenant=self._tenant, jobs_are_gone=jobs_are_gone)
        await self._call.ask(subjects.settings(app, "delete_tenant"), request, bool)

    def _edit(self) -> dict[str, Any]:
        return self._call.edit | {"key": secrets.token_hex(12)}
