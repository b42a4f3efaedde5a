"""The aiohttp application: a token and a role for every route, and a problem document for every error."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from jobyard import limits
from jobyard.errors import Forbidden, Refused
from jobyard.loops import log_fault
from jobyard.messages.api import Problem
from jobyard.messages.codec import encode
from jobyard.service.probes import Unready, health_routes
from jobyard.values import storable
from jobyard_overview.access import Callers
from jobyard_overview.calls import Backend, Call, Route
from jobyard_overview.openapi import PREFIX, document
from jobyard_overview.routes import ROUTES

_COOKIE = "jobyard_token"


def web_app(backend: Backend, callers: Callers, unready: Unready) -> web.Application:
    openapi = encode(document(ROUTES))

    def guarded(route: Route) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(request: web.Request) -> web.StreamResponse:
            caller = await callers.identify(_secret(request))
            if caller.token.role not in route.roles:
                raise Forbidden(
                    f"this needs the role {' or '.join(route.roles)}; the token has {caller.token.role}"
                )
            return await route.answer(Call(request, caller, backend, route.status))

        return handle

    async def describe(_: web.Request) -> web.Response:
        return web.Response(body=openapi, content_type="application/json")

    async def sign_in(request: web.Request) -> web.Response:
        secret = request.query.get("token", "")
        await callers.identify(secret)
        response = web.Response(status=303, headers={"Location": f"{PREFIX}/overview"})
        response.set_cookie(_COOKIE, secret, httponly=True, samesite="Strict", secure=request.secure)
        return response

    app = web.Application(middlewares=[_problems], client_max_size=limits.BATCH_BYTES + 1)
    app.add_routes(health_routes(unready))
    app.add_routes([web.get(f"{PREFIX}/openapi.json", describe), web.get("/sign-in", sign_in)])
    app.add_routes([web.route(route.method, PREFIX + route.path, guarded(route)) for route in ROUTES])
    return app


def _secret(request: web.Request) -> str:
    """The cookie serves for reading only, so no other site can make a browser change anything."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    return request.cookies.get(_COOKIE, "") if request.method == "GET" else ""


@web.middleware
async def _problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await handler(request)
    except Refused as refusal:
        response = _problem(refusal.status, str(refusal))
    except web.HTTPException as error:
        response = _problem(
            error.status, f"{request.method} {request.path} is no route: see {PREFIX}/openapi.json"
        )
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
    except ConnectionError:
        response = _problem(400, "the request broke off")
    except Exception as error:
        log_fault(f"a {request.method} request", error)
        response = _problem(500, "the request met a fault in Jobyard: see the overview-api's log")
    response.headers.update({"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
    return response


def _problem(status: int, detail: str) -> web.Response:
    problem = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=storable(detail, limits.ERROR_CHARS)
    )
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return web.Response(
        status=status, body=encode(problem), content_type="application/problem+json", headers=headers
    )
