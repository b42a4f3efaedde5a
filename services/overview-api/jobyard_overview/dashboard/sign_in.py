"""Signing in with a token, by the form or by a link; signing out; and telling a tab who is signed in."""

import re
from contextlib import suppress
from urllib.parse import parse_qsl

from aiohttp import web

from jobyard.errors import Malformed, Unauthorized, Unavailable
from jobyard.names import unknown
from jobyard_overview.access import Callers
from jobyard_overview.calls import Backend
from jobyard_overview.dashboard import session
from jobyard_overview.dashboard.rendering import plain_page
from jobyard_overview.dashboard.words import label

_PARAMETERS = ("token", "next")
# Browsers read a second slash or a backslash as the start of another host's name.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def sign_in_routes(callers: Callers, backend: Backend) -> list[web.RouteDef]:
    async def show(request: web.Request) -> web.Response:
        if strange := [name for name in request.query if name not in _PARAMETERS]:
            raise Malformed(unknown("parameter", strange[0], _PARAMETERS))
        token, target = request.query.get("token", ""), _own_path(request.query.get("next", ""))
        # Another site's link could sign the reader in as somebody else, so that one needs a click.
        if token and request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin"):
            return await admit(request, token, target)
        return plain_page(request, "sign_in.html", token=token, next=target, error=None)

    async def submit(request: web.Request) -> web.Response:
        session.check_same_origin(request)
        form = dict(parse_qsl((await request.read()).decode(errors="replace")))
        return await admit(request, form.get("token", "").strip(), _own_path(form.get("next", "")))

    async def admit(request: web.Request, token: str, target: str) -> web.Response:
        try:
            await callers.identify(token)
            secret = await session.begin(backend, token, session.secret_in_cookie(request))
        except (Unauthorized, Unavailable) as refusal:
            error = str(refusal) if token else "give a token"
            if isinstance(refusal, Unavailable):
                error = f"you are not signed in: {backend.outages.worst or refusal}"
            return plain_page(request, "sign_in.html", refusal.status, token="", next=target, error=error)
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
            response = plain_page(request, "sign_in.html", 503, token="", next="", error=error)
        session.delete_cookie(response)
        return response

    async def status(request: web.Request) -> web.Response:
        """For `status.js`."""
        found: dict[str, str | None] = {"name": None, "outage": None}
        with suppress(Unauthorized):
            token = (await callers.identify_session(session.secret_in_cookie(request))).token
            found = {"name": token.name, "role": label(token.role), "outage": backend.outages.worst}
        return web.json_response(found)

    return [
        web.get("/sign-in", show),
        web.post("/sign-in", submit),
        web.post("/sign-out", sign_out),
        web.get("/status", status),
    ]


def _own_path(target: str) -> str:
    return target if _OWN_PATH.fullmatch(target) else ""


def redirect(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path})
