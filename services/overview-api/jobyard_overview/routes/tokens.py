"""Tokens. An admin whose own token is limited manages only tokens within those limits."""

import secrets
from datetime import UTC, datetime
from difflib import get_close_matches

from msgspec import structs

from jobyard.errors import Forbidden, Invalid, NotFound
from jobyard.messages import subjects
from jobyard.messages.api import Page, Paging
from jobyard.messages.codec import convert
from jobyard.messages.tokens import (
    CreateToken,
    IssuedToken,
    NewToken,
    NewTokenQuery,
    RevokeToken,
    Token,
    token_hash,
)
from jobyard.names import quoted, unknown
from jobyard_overview.access import ADMINS
from jobyard_overview.calls import Call, Routes
from jobyard_server.catalog.catalog import HOW_TO_DECLARE
from jobyard_server.database.statements import Statement

routes = Routes()

_HAS_JOBS = Statement("SELECT EXISTS (SELECT FROM jobyard.all_jobs WHERE {where})")


@routes.add("POST", "/tokens", ADMINS, 201)
async def create_token(call: Call, query: NewTokenQuery, body: NewToken) -> IssuedToken:
    for field in call.caller.exceeded_by(body.apps, body.tenants):
        own = ", ".join(map(quoted, getattr(call.caller.token, field)[:5]))
        raise Forbidden(f"{field}: a token cannot be given more than you have, which is {own}")
    if body.expires_at and body.expires_at <= datetime.now(UTC):
        raise Invalid("expires_at: this time has passed: give a later one, or none for a token that lasts")
    warnings = await _undeclared_apps(call, body, refuse=query.known_apps) + await _inheritance(call, body)
    warnings += _limit_lifetime(call, body)
    secret = f"jy_{secrets.token_urlsafe(32)}"
    request = CreateToken(
        by=call.caller.origin.started_by,
        token=body,
        hash=token_hash(secret),
        made_by=call.caller.token.made_by,
    )
    token = await call.ask(subjects.settings("system", "create_token"), request, Token)
    return IssuedToken(**structs.asdict(token), token=secret, warnings=warnings)


@routes.add("GET", "/tokens", ADMINS)
async def list_tokens(call: Call, query: Paging) -> Page[Token]:
    async with call.backend.database.connection() as connection:
        rows = await connection.fetch(
            "SELECT * FROM jobyard.tokens WHERE name > $1 ORDER BY name", query.cursor or ""
        )
    tokens = [
        convert(dict(row), Token) for row in rows if not call.caller.exceeded_by(row["apps"], row["tenants"])
    ]
    return Page(tokens[: query.limit], tokens[query.limit - 1].name if len(tokens) > query.limit else None)


@routes.add("DELETE", "/tokens/{name}", ADMINS, 204)
async def revoke_token(call: Call) -> None:
    async with call.backend.database.connection() as connection:
        row = await connection.fetchrow("SELECT * FROM jobyard.tokens WHERE name = $1", call.path("name"))
    if not row or call.caller.exceeded_by(row["apps"], row["tenants"]):
        raise NotFound(f"there is no token {quoted(call.path('name'))}")
    request = RevokeToken(**call.edit, name=row["name"], hash=row["hash"])
    await call.ask(subjects.settings("system", "revoke_token"), request, bool)


def _limit_lifetime(call: Call, new: NewToken) -> list[str]:
    if not (latest := call.caller.latest_expiry()) or (new.expires_at and new.expires_at <= latest):
        return []
    rule = (
        f"a token that comes from a person's sign-in must expire, this one by {latest:%Y-%m-%d %H:%M} UTC."
        " Make a lasting one for a program with JOBYARD_ADMIN_TOKEN, or with another lasting admin token"
    )
    if new.expires_at:
        raise Invalid(f"expires_at: {rule}")
    new.expires_at = latest
    return [rule]


async def _undeclared_apps(call: Call, new: NewToken, *, refuse: bool) -> list[str]:
    """A token may be made ahead of its app's first deploy. A name that is close to an app's is a slip."""
    known = await call.catalogs()
    undeclared = [app for app in new.apps or () if app not in known]
    for app in undeclared:
        if refuse or get_close_matches(app, known, cutoff=0.75):
            raise Invalid(f"apps: {unknown('app', app, known, HOW_TO_DECLARE)}")
    return [f"the app {app} has not been declared yet" for app in undeclared]


async def _inheritance(call: Call, new: NewToken) -> list[str]:
    """Jobs and tasks record a token's name, so those of a revoked token pass to the next of that name."""
    identity, catalogs = f"http:{new.name}", await call.catalogs()
    tasks = (task for catalog in catalogs.values() for task in catalog.tasks.values())
    where = call.caller.jobs().one_of("started_by", [identity])
    # The bounds let PostgreSQL use the index of the jobs that tokens started.
    where.add("started_by >= 'http:' AND started_by < 'http;'")
    async with call.backend.database.connection() as connection:
        has_jobs = await _HAS_JOBS.filled(where=str(where)).value(connection, **where.values)
    if not (has_jobs or any(task.creator == identity and call.caller.sees(task) for task in tasks)):
        return []
    return [
        f"an earlier token was also named {quoted(new.name)}. The jobs and tasks that it made now count as"
        " this one's own. If that is not meant, revoke this token and choose another name"
    ]
