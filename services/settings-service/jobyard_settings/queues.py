"""Makes and deletes queues, and pauses queues, types and tenants."""

from datetime import UTC, datetime

from jobyard import layers
from jobyard.errors import Conflict, NotFound, Outdated
from jobyard.messages.changes import CreateQueue, DeleteQueue, Pause, SetPause
from jobyard.messages.fields import name_in
from jobyard.messages.settings import QueueSettings
from jobyard.names import unknown
from jobyard_server.database.statements import Statements
from jobyard_settings.saving import Save
from jobyard_settings.tenants import store_pause

sql = Statements(__file__)


async def create_queue(save: Save, request: CreateQueue) -> None:
    catalog, name = save.catalog, request.name
    if name in catalog.queues:
        raise Conflict(f'name: app {catalog.app} has a queue named "{name}" already')
    defaults = layers.tidied(request.settings, QueueSettings)
    await sql.create.rows(
        save.connection, app=catalog.app, name=name, defaults=defaults, revision=save.revision
    )
    save.record("create_queue", "queue", name, None, defaults)


async def delete_queue(save: Save, request: DeleteQueue) -> None:
    catalog, name = save.catalog, request.name
    queue = catalog.queue(name)
    in_force = {row["release"] for row in await sql.releases_in_force.rows(save.connection, app=catalog.app)}
    for defined in catalog:
        # What no running code declares any more cannot be changed, and so does not count.
        if defined.given.get("queue") == name and (defined.release in in_force or not defined.release):
            raise Conflict(f"queue {name} cannot be deleted: {defined.kind} {defined.name} names it")
    if queue.release in in_force:
        raise Conflict(
            f"queue {name} cannot be deleted: the app's code declares it, and would bring it back at its next"
            " start. Take it out of the code and deploy, then delete it"
        )
    if await sql.holds_jobs.value(save.connection, app=catalog.app, name=name):
        raise Conflict(
            f"queue {name} cannot be deleted: it holds jobs. Let them finish, or skip or delete them"
        )
    await save.delete("queue", name)
    save.record("delete_queue", "queue", name, queue.given, None)


async def set_pause(save: Save, request: SetPause) -> None:
    catalog, kind = save.catalog, request.kind
    name = catalog.current_name(request.name) if kind == "type" else request.name
    if kind != "tenant" and name not in catalog.of_kind(kind):
        raise NotFound(unknown(kind, name, catalog.of_kind(kind)))
    defined = catalog.tenant(name) if kind == "tenant" else catalog.of_kind(kind)[name]
    now = await save.connection.fetchval("SELECT clock_timestamp()")
    if request.revision not in (None, defined.revision):
        raise Outdated(f"the {kind} {name} has changed meanwhile, and now {_status(defined.pause, now)}")
    until = None if request.span is None else now + request.span
    pause = Pause(by=name_in(request.by), at=now, until=until, note=request.note) if request.paused else None
    if not (pause or defined.pause):
        return
    if kind == "tenant":
        await store_pause(save, name, pause)
    else:
        await sql.set_pause.rows(
            save.connection, app=catalog.app, kind=kind, name=name, pause=pause, revision=save.revision
        )
        save.record("pause" if pause else "resume", kind, name, defined.pause, pause)


def _status(pause: Pause | None, now: datetime) -> str:
    if not (pause and pause.holds(now)):
        return "is not paused"
    until = f"{pause.until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if pause.until else "someone resumes it"
    return f"is paused by {pause.by} until {until}" + (f", with the note: {pause.note}" if pause.note else "")
