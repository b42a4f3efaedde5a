"""The aiohttp application: a token and a role for every route, and a problem document for every error."""

import re
from collections.abc import Awaitable, Callable
from functools import cache, partial
from http import HTTPStatus
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from jobyard import limits
from jobyard.errors import Refused
from jobyard.messages.api import Problem
from jobyard.messages.codec import encode
from jobyard.values import storable
from jobyard_overview.access import Caller, Callers
from jobyard_overview.calls import Backend, Call, Route
from jobyard_overview.dashboard import session
from jobyard_overview.dashboard.rendering import error_page
from jobyard_overview.dashboard.site import add_dashboard
from jobyard_overview.openapi import PREFIX, document
from jobyard_overview.routes import ROUTES
from jobyard_server.runtime.loops import log_fault
from jobyard_server.runtime.probes import Unready, health_routes

if TYPE_CHECKING:
    from jobyard_overview.dashboard.single_sign_on import SingleSignOn

_NAMES_A_FIELD = re.compile(r"(?:(?P<field>[a-z][\w.\[\]]*)|the arguments of [\w-]+): ", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # With no-referrer, browsers would also blank the Origin that shows where a form came from.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def web_app(
    backend: Backend, callers: Callers, unready: Unready, sso: "SingleSignOn | None" = None
) -> web.Application:
    def guarded(route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            caller = await _caller_of(request, callers)
            route.check_role(caller)
            return await route.answer(Call(request, caller, backend, route.status))

        return handle

    async def describe(_: web.Request) -> web.Response:
        return web.Response(body=_openapi(), content_type="application/json")

    app = web.Application(middlewares=[_problems], client_max_size=limits.BATCH_BYTES)
    app.add_routes(health_routes(unready))
    app.add_routes([web.get(f"{PREFIX}/openapi.json", describe)])
    app.add_routes([web.route(route.method, _pattern(route), guarded(route)) for route in ROUTES])
    add_dashboard(app, backend, callers, sso)
    app.on_response_prepare.append(_add_headers)
    return app


@cache
def _openapi() -> bytes:
    return encode(document(ROUTES))


def _pattern(route: Route) -> str:
    """aiohttp's own pattern leaves out braces, which a token's name may hold."""
    return PREFIX + route.path.replace("}", ":[^/]+}")


async def _caller_of(request: web.Request, callers: Callers) -> Caller:
    """A program by its token, or the dashboard's buttons by their session."""
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    token = credential.strip() if scheme.lower() == "bearer" else ""
    secret = session.secret_in_cookie(request)
    if token or not secret:
        return await callers.identify(token)
    if request.method != "GET":
        session.check_sent_by_dashboard(request)
    caller = await session.caller_of(request, callers)
    session.check_page_shows(request, caller.token.name)
    return caller


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Here and not in the middleware, which is too late for a stream."""
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


@web.middleware
async def _problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    is_page = "text/html" in request.headers.get("Accept", "") and not request.path.startswith(PREFIX)
    answer = partial(error_page, request) if is_page else _problem
    try:
        return await handler(request)
    except Refused as refusal:
        return answer(refusal.status, str(refusal))
    except web.HTTPException as error:
        no_route = f"{request.method} {request.path} is no route: see {PREFIX}/openapi.json"
        response = answer(error.status, f"there is no page at {request.path}" if is_page else no_route)
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    except ConnectionError:
        return answer(400, "the request broke off")
    except Exception as error:
        log_fault(f"a {request.method} request", error)
        return answer(500, "the request met a fault in Jobyard: see the overview-api's log")


def _problem(status: int, detail: str) -> web.Response:
    named = _NAMES_A_FIELD.match(detail) if status < 500 else None
    problem = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=storable(detail, limits.ERROR_CHARS),
        field=named and (named["field"] or "args"),
    )
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return web.Response(
        status=status, body=encode(problem), content_type="application/problem+json", headers=headers
    )
