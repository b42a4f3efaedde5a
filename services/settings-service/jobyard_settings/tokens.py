"""Stores and revokes the API's tokens."""

from asyncpg import Connection

from jobyard.errors import Conflict
from jobyard.messages.codec import convert
from jobyard.messages.tokens import FIRST_ADMIN, CreateToken, RevokeToken, Token, token_hash
from jobyard.names import quoted
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_RESERVED = f'the token "{FIRST_ADMIN}" is the one in JOBYARD_ADMIN_TOKEN: change it there'


async def set_first_admin(database: Database, secret: str | None) -> None:
    """Without a secret there is no such token: nothing else could revoke it."""
    async with database.connection() as connection:
        if secret:
            await sql.store_first_admin.rows(connection, name=FIRST_ADMIN, hash=token_hash(secret))
        else:
            await sql.delete_first_admin.rows(connection, name=FIRST_ADMIN)


async def create(connection: Connection, request: CreateToken) -> Token:
    new = request.token
    if new.name == FIRST_ADMIN:
        raise Conflict(f"name: {_RESERVED}")
    row = await sql.create.row(
        connection,
        name=new.name,
        hash=request.hash,
        role=new.role,
        apps=new.apps,
        tenants=new.tenants,
        email=new.email,
        expires_at=new.expires_at,
        made_by=request.made_by,
        by=request.by,
    )
    if not row:
        raise Conflict(
            f"name: a token named {quoted(new.name)} exists: revoke it first, or choose another name"
        )
    return convert(dict(row), Token)


async def revoke(connection: Connection, request: RevokeToken) -> bool:
    if request.name == FIRST_ADMIN:
        raise Conflict(_RESERVED)
    await sql.revoke.rows(connection, name=request.name, hash=request.hash, by=request.by)
    return True
