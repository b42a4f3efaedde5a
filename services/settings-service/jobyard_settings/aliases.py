"""Keeps old jobs and old producers working when a job type is renamed, or its arguments change.

An alias is a definition of its own, with its type's settings. So most code need not know of it.
"""

from typing import Any

from asyncpg import Connection, Record

from jobyard.messages.declarations import Declared
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_MOST_EARLIER_SCHEMAS = 10


async def stored_types(connection: Connection, app: str) -> dict[str, Record]:
    return {row["name"]: row for row in await sql.types.rows(connection, app=app)}


def with_aliases(declared: Declared, row: dict[str, Any], stored: dict[str, Record]) -> list[dict[str, Any]]:
    """The rows to define for one declaration: its own, and one for each alias."""
    rows = [row, *(row | {"name": alias, "alias_of": declared.name} for alias in declared.aliases)]
    return (
        [_for_old_arguments(each, stored.get(each["name"])) for each in rows] if declared.upgrades else rows
    )


def _for_old_arguments(row: dict[str, Any], old: Record | None) -> dict[str, Any]:
    if not old:
        # Nobody knows what arguments this old name took, so its jobs are checked only when they start.
        return row | {"args_schema": None} if "alias_of" in row else row
    if "alias_of" in row:
        # Jobs under an old name always have old arguments, and their lane is picked from those.
        defaults = row["defaults"]
        if "key_field" in defaults and "key_field" in old["defaults"]:
            defaults = defaults | {"key_field": old["defaults"]["key_field"]}
        return (
            row
            | {name: old[name] for name in ("args_schema", "earlier_args_schemas")}
            | {"defaults": defaults}
        )
    had = dict.fromkeys([*old["earlier_args_schemas"], old["args_schema"]])
    earlier = [schema for schema in had if schema not in (None, row["args_schema"])]
    return row | {"earlier_args_schemas": earlier[-_MOST_EARLIER_SCHEMAS:]}


async def take_over(
    connection: Connection, app: str, defined: list[dict[str, Any]], stored: dict[str, Record]
) -> None:
    """Gives each type that has just been renamed the overrides and the pause of its old name."""
    renamed = [
        (stored[row["name"]], row["alias_of"])
        for row in defined
        if "alias_of" in row and row["name"] in stored and not stored[row["name"]]["alias_of"]
    ]
    for old, name in sorted(renamed, key=lambda pair: pair[0]["revision"]):
        # If the new name was in use beside the old one, or after it, it keeps what it has.
        new = stored.get(name)
        if not new or (new["release"] != old["release"] and new["revision"] <= old["revision"]):
            await sql.take_over.rows(connection, app=app, name=name, old_name=old["name"])


async def keep_in_step(connection: Connection, app: str, version: int) -> None:
    """After any change to the app's types."""
    await sql.keep_in_step.rows(connection, app=app, version=version)
