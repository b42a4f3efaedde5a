"""Begins and ends the dashboard's sessions."""

from datetime import timedelta

from asyncpg import Connection

from jobyard.messages.tokens import BeginSession, EndSession
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def begin(connection: Connection, request: BeginSession) -> bool:
    await sql.delete_expired.rows(connection)
    earlier, person = await sql.end.row(connection, hash=request.replaces), request.person
    await sql.begin.rows(
        connection,
        hash=request.hash,
        token_hash=request.token_hash,
        person=person and person.name,
        groups=person and person.groups,
        lifetime=timedelta(seconds=request.seconds),
    )
    # A renewal that changes nothing would only bury the other records.
    if person and not (earlier and (earlier["person"], earlier["groups"]) == (person.name, person.groups)):
        await sql.audit.rows(connection, person=person.name, subject=person.subject, groups=person.groups)
    return True


async def end(database: Database, request: EndSession) -> None:
    async with database.connection() as connection:
        await sql.end.rows(connection, hash=request.hash)
