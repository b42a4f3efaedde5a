"""Signing in with a token, by the form or by a link; signing out; and telling a tab who is signed in."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from aiohttp import web

from jobyard.errors import Malformed, Unauthorized, Unavailable
from jobyard.names import unknown
from jobyard_overview.access import Callers
from jobyard_overview.calls import Backend
from jobyard_overview.dashboard import session
from jobyard_overview.dashboard.rendering import redirect, sign_in_page
from jobyard_overview.dashboard.words import label

if TYPE_CHECKING:
    from jobyard_overview.dashboard.single_sign_on import SingleSignOn

_PARAMETERS = ("token", "next")


def sign_in_routes(callers: Callers, backend: Backend, sso: "SingleSignOn | None") -> list[web.RouteDef]:
    def page(request: web.Request, status: int, target: str, **values: Any) -> web.Response:
        return sign_in_page(request, status, next=target, sso=sso and sso.link(target), **values)

    async def show(request: web.Request) -> web.Response:
        if strange := [name for name in request.query if name not in _PARAMETERS]:
            raise Malformed(unknown("parameter", strange[0], _PARAMETERS))
        token, target = request.query.get("token", ""), session.own_path(request.query.get("next", ""))
        # Another site's link could sign the reader in as somebody else, so that one needs a click.
        if token and request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin"):
            return await admit(request, token, target)
        if sso and target and not token and await callers.was_a_person(session.secret_in_cookie(request)):
            return sso.renewal(request, target)
        return page(request, 200, target, token=token)

    async def submit(request: web.Request) -> web.Response:
        session.check_same_origin(request)
        form = dict(parse_qsl((await request.read()).decode(errors="replace")))
        return await admit(request, form.get("token", "").strip(), session.own_path(form.get("next", "")))

    async def admit(request: web.Request, token: str, target: str) -> web.Response:
        try:
            await callers.identify(token)
            secret = await session.begin(backend, token, session.secret_in_cookie(request))
        except (Unauthorized, Unavailable) as refusal:
            error = str(refusal) if token else "give a token"
            if isinstance(refusal, Unavailable):
                error = f"you are not signed in: {backend.outages.worst or refusal}"
            return page(request, refusal.status, target, error=error)
        response = redirect(target or "/")
        session.set_cookie(request, response, secret)
        return response

    async def sign_out(request: web.Request) -> web.Response:
        session.check_same_origin(request)
        response = redirect("/sign-in")
        try:
            if secret := session.secret_in_cookie(request):
                await session.end(backend, secret)
        except Unavailable as outage:
            error = f"this browser is signed out, but a copy of its cookie would still work: {outage}"
            response = page(request, 503, "", error=error)
        session.delete_cookie(response)
        return response

    async def status(request: web.Request) -> web.Response:
        """For `status.js`."""
        found: dict[str, str | None] = {"name": None, "outage": None}
        with suppress(Unauthorized):
            caller = await session.caller_of(request, callers)
            found = {
                "name": caller.token.name,
                "role": label(caller.token.role),
                "grant": caller.person.grant.key if caller.person else "",
                "outage": backend.outages.worst,
            }
        return web.json_response(found)

    return [
        web.get("/sign-in", show),
        web.post("/sign-in", submit),
        web.post("/sign-out", sign_out),
        web.get("/status", status),
        *(sso.routes() if sso else ()),
    ]
