"""Keeps what each release of an app declares, and the definitions that follow from those in force."""

import logging
from typing import Any

from asyncpg import Connection

from jobyard import layers
from jobyard.errors import Invalid
from jobyard.messages.codec import decode, encode
from jobyard.messages.declarations import Declaration
from jobyard.names import check_name
from jobyard_server.catalog.releases import oldest_first
from jobyard_server.catalog.tenant_lanes import apply_pending_changes
from jobyard_server.database.pool import Database, Lock
from jobyard_server.database.statements import Statements
from jobyard_settings import aliases
from jobyard_settings.replies import once

log = logging.getLogger(__name__)
sql = Statements(__file__)


async def declare(database: Database, app: str, declaration: Declaration, *, ahead: bool = True) -> None:
    """`ahead` of a deploy, it takes the place of any other awaited release. An executor's start does not."""
    check_name("app", app)
    for declared in declaration.definitions:
        layers.declared_defaults(app, declared.kind, declared.name, declared.defaults)
    types = declaration.type_names()
    type_names = {declared.name for declared in declaration.definitions if declared.kind == "type"}
    for declared in declaration.definitions:
        if declared.kind == "task" and declared.name not in type_names:
            raise Invalid(f"task {declared.name}: a task from code needs a type of the same name")

    async def carry_out() -> bool:
        await sql.add_app.rows(connection, app=app)
        await sql.add_release.rows(
            connection,
            app=app,
            release=declaration.release,
            version=declaration.version,
            types=types,
            ahead=ahead,
            declaration=encode(declaration),
        )
        await _put_in_force(connection, app)
        return True

    async with database.locked(Lock.APP, app) as connection:
        await once(connection, (app, declaration.key) if declaration.key else None, None, carry_out)


async def follow_servers(database: Database) -> None:
    """A release comes into force with its first server, and goes with its last if another has any."""
    async with database.connection() as connection:
        apps = [row["app"] for row in await sql.out_of_step.rows(connection)]
    for app in apps:
        async with database.locked(Lock.APP, app) as connection:
            await _put_in_force(connection, app)


async def _put_in_force(connection: Connection, app: str) -> None:
    """Where several releases declare a name, the newest wins. A name that none declares stays as it was."""
    running = await sql.mark_in_force.rows(connection, app=app)
    definitions: dict[tuple[str, str], dict[str, Any]] = {}
    stored = await aliases.stored_types(connection, app)
    for row in oldest_first(running):
        release = decode(row["declaration"], Declaration)
        # A task that has become a plain type goes at once, or its enqueues would be taken for "run now".
        for name in release.type_names():
            definitions.pop(("task", name), None)
        for declared in release.definitions:
            own = {
                "kind": declared.kind,
                "name": declared.name,
                "release": row["release"],
                "defaults": layers.declared_defaults(app, declared.kind, declared.name, declared.defaults),
                # As text, because jsonb would refuse a default value that holds NUL.
                "args_schema": declared.args_schema and encode(declared.args_schema).decode(),
            }
            for each in aliases.with_aliases(declared, own, stored):
                definitions[declared.kind, each["name"]] = each
    version = await sql.raise_version.value(connection, app=app)
    await sql.define.rows(connection, app=app, version=version, definitions=list(definitions.values()))
    await aliases.take_over(connection, app, list(definitions.values()), stored)
    await aliases.keep_in_step(connection, app, version)
    await apply_pending_changes(connection, app, version)
    if running:
        tasks, types = (
            {name: None for kind, name in definitions if kind == each} for each in ("task", "type")
        )
        for row in await sql.retire.rows(connection, app=app, version=version, declared=tasks, types=types):
            log.warning(
                "task %s of %s was made through the API, so the one in code is ignored", row["name"], app
            )
