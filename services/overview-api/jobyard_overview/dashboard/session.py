"""A browser's session, and the proof that a request comes from the dashboard itself.

The cookie holds a random secret, never the token. The settings-service keeps its hash beside the token's,
or beside the person's name and groups.
"""

import re
import secrets
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from aiohttp import web

from jobyard.errors import Forbidden, Unauthorized
from jobyard.messages import subjects
from jobyard.messages.settings import SYSTEM
from jobyard.messages.tokens import BeginSession, EndSession, Person, token_hash
from jobyard_overview.access import Caller, Callers
from jobyard_overview.calls import Backend

_COOKIE = "jobyard_session"
# Set by `session.js`. It only chooses among the session's own grants, so it needs no protection.
_GRANT_COOKIE = "jobyard_grant"
# Browsers read a second slash or a backslash as the start of another host's name.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def secret_in_cookie(request: web.Request) -> str:
    return request.cookies.get(_COOKIE, "")


async def caller_of(request: web.Request, callers: Callers) -> Caller:
    return await callers.identify_session(secret_in_cookie(request), request.cookies.get(_GRANT_COOKIE, ""))


def own_path(target: str) -> str:
    """Where to go after signing in. Empty if `target` could lead to another site, or to another's token."""
    is_own = _OWN_PATH.fullmatch(target) and "token" not in parse_qs(urlsplit(target).query)
    return target if is_own else ""


async def begin(backend: Backend, token: str, earlier: str) -> str:
    """Ends the `earlier` session, if there is one. Returns the new one's secret."""
    return await _begin(backend, earlier, token_hash=token_hash(token))


async def begin_for(backend: Backend, person: Person, lifetime: timedelta, earlier: str) -> str:
    return await _begin(backend, earlier, person=person, seconds=int(lifetime.total_seconds()))


async def _begin(backend: Backend, earlier: str, **whose: Any) -> str:
    secret, replaces = secrets.token_urlsafe(32), token_hash(earlier) if earlier else None
    message = BeginSession(hash=token_hash(secret), replaces=replaces, **whose)
    await backend.ask(subjects.settings(SYSTEM, "begin_session"), message, bool)
    return secret


async def end(backend: Backend, secret: str) -> None:
    message = EndSession(hash=token_hash(secret))
    await backend.ask(subjects.settings(SYSTEM, "end_session"), message, bool)


def set_cookie(
    request: web.Request, response: web.StreamResponse, secret: str, *, secure: bool = False
) -> None:
    """Lax, so that a link in a mail or chat opens its page. No GET changes anything."""
    secure = secure or _came_over_tls(request)
    response.set_cookie(_COOKIE, secret, httponly=True, samesite="Lax", secure=secure)


def delete_cookie(response: web.StreamResponse) -> None:
    response.del_cookie(_COOKIE)


def check_same_origin(request: web.Request) -> None:
    """SameSite is not enough: sibling domains, and other ports of one host, count as the same site."""
    if site := request.headers.get("Sec-Fetch-Site"):
        is_own = site == "same-origin"
    else:
        # Over plain HTTP, browsers send that header to localhost alone.
        is_own = request.headers.get("Origin", "").partition("://")[2] == request.host
    if not is_own:
        raise Forbidden("this request came from another site, so it was not carried out")


def check_sent_by_dashboard(request: web.Request) -> None:
    """No other origin can add a header without asking first, and Jobyard never says yes."""
    check_same_origin(request)
    if "X-Jobyard-Dashboard" not in request.headers:
        raise Forbidden("only the dashboard may change things with its cookie: send Authorization: Bearer")


def check_page_shows(request: web.Request, name: str) -> None:
    """All tabs share the cookie, so one may not yet know that someone else has signed in."""
    shown = request.headers.get("X-Jobyard-Signed-In-As")
    if shown is not None and unquote(shown) != name:
        raise Unauthorized(f"this browser is now signed in as {name}, so nothing was done")


def _came_over_tls(request: web.Request) -> bool:
    """A forged header can only make the forger's own cookie stricter."""
    return (
        request.secure
        or request.headers.get("X-Forwarded-Proto", "").startswith("https")
        or request.headers.get("Origin", "").startswith("https:")
        or any(hop.get("proto") == "https" for hop in request.forwarded)
    )
