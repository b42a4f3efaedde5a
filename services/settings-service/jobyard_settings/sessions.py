"""Begins and ends the dashboard's sessions."""

from datetime import timedelta

from asyncpg import Connection

from jobyard.messages.tokens import BeginSession, EndSession
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_LIFETIME = timedelta(days=7)


async def begin(connection: Connection, request: BeginSession) -> bool:
    await sql.delete_expired.rows(connection)
    await sql.end.rows(connection, hash=request.replaces)
    await sql.begin.rows(connection, hash=request.hash, token_hash=request.token_hash, lifetime=_LIFETIME)
    return True


async def end(database: Database, request: EndSession) -> None:
    async with database.connection() as connection:
        await sql.end.rows(connection, hash=request.hash)
