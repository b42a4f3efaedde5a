"""Adds counts to the table `figures`, and merges its rows into longer periods as they age."""

from asyncpg import Connection

from jobyard_server.database.statements import Statement, Statements

sql = Statements(__file__)


def adding(counts: Statement) -> Statement:
    """A statement that adds what `counts` selects: at, app, system, tenant, name, measure, bin and count."""
    return sql.add.filled(counts=counts.source)


async def merge_some(connection: Connection) -> bool:
    """One shard's rows. Returns whether any were due."""
    return bool(await sql.merge.value(connection))
