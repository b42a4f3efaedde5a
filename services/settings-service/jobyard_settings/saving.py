"""One save: a transaction under the app's lock, which audits and announces what it changes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from asyncpg import Connection

from jobyard.errors import NotFound, Outdated
from jobyard.messages.changes import Edit
from jobyard.messages.codec import encode
from jobyard.messages.fields import name_in
from jobyard.messages.outbox import PendingEvent
from jobyard.messages.settings import Kind
from jobyard.names import unknown
from jobyard_server.audit import audit
from jobyard_server.audited import Audited
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined, Tenant
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.catalog.tenant_lanes import apply_pending_changes
from jobyard_server.database.statements import Statements
from jobyard_settings.aliases import keep_in_step

sql = Statements(__file__)


@dataclass
class Save:
    connection: Connection
    catalog: Catalog
    edit: Edit
    records: list[Audited] = field(default_factory=list)

    @property
    def revision(self) -> int:
        """Of every definition that it changes."""
        return self.catalog.version + 1

    async def delete(self, kind: Kind, name: str) -> None:
        await sql.delete.rows(
            self.connection, app=self.catalog.app, kind=kind, name=name, revision=self.revision
        )

    def record(
        self, action: str, kind: Kind, name: str, before: Any, after: Any, tenant: str | None = None
    ) -> None:
        by, app = self.edit.by, self.catalog.app
        self.records.append(
            Audited(
                by=by, action=action, app=app, kind=kind, name=name, tenant=tenant, before=before, after=after
            )
        )


@asynccontextmanager
async def saving(connection: Connection, catalogs: Catalogs, app: str, edit: Edit) -> AsyncIterator[Save]:
    """The app's version rises with the save, so its next turn reads the change."""
    known = await catalogs.current(connection)
    if app not in known:
        raise NotFound(unknown("app", app, known))
    save = Save(connection, known[app], edit)
    yield save
    if save.records:
        if any(record.kind == "type" for record in save.records):
            await keep_in_step(connection, app, save.revision)
        await apply_pending_changes(connection, app, save.revision)
        await audit(connection, save.records)
        events = [_event(record, save.revision) for record in save.records]
        await sql.announce.rows(connection, app=app, version=save.revision, events=encode(events))


def check_revision(defined: Defined[Any] | Tenant, revision: int | None) -> None:
    if revision not in (None, defined.revision):
        raise Outdated(
            f"the {defined.kind} {defined.name} has changed meanwhile, and is now at revision"
            f" {defined.revision}, so nothing was done"
        )


def _event(record: Audited, revision: int) -> PendingEvent[dict[str, Any]]:
    data = {name: getattr(record, name) for name in ("app", "kind", "name", "action", "before", "after")}
    if record.tenant:
        data["tenant"] = record.tenant
    return PendingEvent(
        "settings",
        record.name,
        "changed",
        record.name,
        data | {"by": name_in(record.by), "revision": revision},
    )
