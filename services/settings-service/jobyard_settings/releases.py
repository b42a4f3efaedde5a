"""Keeps what each release of an app declares, and the definitions that follow from those in force."""

import re
from collections.abc import Sequence
from typing import Any

from asyncpg import Connection, Record

from jobyard.errors import Invalid
from jobyard.messages.codec import as_dict, convert, decode, encode
from jobyard.messages.declarations import Declaration, Declared
from jobyard.messages.settings import SETTINGS_OF
from jobyard.names import check_name
from jobyard.service.database import Database, Lock
from jobyard.service.statements import Statements

sql = Statements(__file__)


async def declare(database: Database, app: str, declaration: Declaration) -> None:
    check_name("app", app)
    for declared in declaration.definitions:
        _complete_defaults(declared)
    types = [declared.name for declared in declaration.definitions if declared.kind == "type"]
    async with database.locked(Lock.APP, app) as connection:
        await sql.add_app.rows(connection, app=app)
        await sql.add_release.rows(
            connection,
            app=app,
            release=declaration.release,
            version=declaration.version,
            types=types,
            declaration=encode(declaration),
        )
        await _put_in_force(connection, app)


async def follow_servers(database: Database) -> None:
    """A release comes into force with its first server, and goes with its last if another has any."""
    async with database.connection() as connection:
        apps = [row["app"] for row in await sql.out_of_step.rows(connection)]
    for app in apps:
        async with database.locked(Lock.APP, app) as connection:
            await _put_in_force(connection, app)


def oldest_first(releases: Sequence[Record]) -> list[Record]:
    """By version where all are numbers like 1.10.2, and else by when each was first declared."""
    numbered = all(re.fullmatch(r"v?[0-9]{1,18}(\.[0-9]{1,18})*", row["version"] or "") for row in releases)

    def age(row: Record) -> tuple[list[int], int]:
        return [int(part) for part in row["version"].lstrip("v").split(".")] if numbered else [], row["rank"]

    return sorted(releases, key=age)


async def _put_in_force(connection: Connection, app: str) -> None:
    """Where several releases declare a name, the newest wins. A name that none declares stays as it was."""
    running = await sql.mark_in_force.rows(connection, app=app)
    definitions: dict[tuple[str, str], dict[str, Any]] = {}
    for row in oldest_first(running):
        for declared in decode(row["declaration"], Declaration).definitions:
            definitions[declared.kind, declared.name] = {
                "kind": declared.kind,
                "name": declared.name,
                "release": row["release"],
                "defaults": _complete_defaults(declared),
                # As text, because jsonb would refuse a default value that holds NUL.
                "args_schema": declared.args_schema and encode(declared.args_schema).decode(),
            }
    version = await sql.raise_version.value(connection, app=app)
    await sql.define.rows(connection, app=app, version=version, definitions=list(definitions.values()))


def _complete_defaults(declared: Declared) -> dict[str, Any]:
    try:
        return as_dict(convert(declared.defaults, SETTINGS_OF[declared.kind], "setting"))
    except Invalid as error:
        raise Invalid(f"{declared.kind} {declared.name}: {error}") from None
