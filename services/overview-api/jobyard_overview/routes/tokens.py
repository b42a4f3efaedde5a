"""Tokens. An admin whose own token is limited manages only tokens within those limits."""

import secrets

from msgspec import structs

from jobyard.errors import Forbidden, NotFound
from jobyard.messages import subjects
from jobyard.messages.api import Page, Paging
from jobyard.messages.codec import convert
from jobyard.messages.tokens import CreateToken, IssuedToken, NewToken, RevokeToken, Token, token_hash
from jobyard.names import quoted
from jobyard_overview.access import ADMINS
from jobyard_overview.calls import Call, Routes

routes = Routes()


@routes.add("POST", "/tokens", ADMINS, 201)
async def create_token(call: Call, body: NewToken) -> IssuedToken:
    if not call.caller.covers(body.apps, body.tenants):
        raise Forbidden("a token cannot be given more apps or tenants than the one that makes it")
    secret = f"jy_{secrets.token_urlsafe(32)}"
    request = CreateToken(by=call.caller.origin.started_by, token=body, hash=token_hash(secret))
    token = await call.ask(subjects.settings("system", "create_token"), request, Token)
    return IssuedToken(**structs.asdict(token), token=secret)


@routes.add("GET", "/tokens", ADMINS)
async def list_tokens(call: Call, query: Paging) -> Page[Token]:
    async with call.backend.database.connection() as connection:
        rows = await connection.fetch(
            "SELECT * FROM jobyard.tokens WHERE name > $1 ORDER BY name", query.cursor or ""
        )
    tokens = [convert(dict(row), Token) for row in rows if call.caller.covers(row["apps"], row["tenants"])]
    return Page(tokens[: query.limit], tokens[query.limit - 1].name if len(tokens) > query.limit else None)


@routes.add("DELETE", "/tokens/{name}", ADMINS, 204)
async def revoke_token(call: Call) -> None:
    async with call.backend.database.connection() as connection:
        row = await connection.fetchrow("SELECT * FROM jobyard.tokens WHERE name = $1", call.path("name"))
    if not (row and call.caller.covers(row["apps"], row["tenants"])):
        raise NotFound(f"there is no token {quoted(call.path('name'))}")
    request = RevokeToken(**call.edit, name=row["name"], hash=row["hash"])
    await call.ask(subjects.settings("system", "revoke_token"), request, bool)
