"""Serves the pages: whole, or as a stream of their content."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from aiohttp import web

from jobyard.errors import Refused, Unauthorized
from jobyard_overview.access import Callers
from jobyard_overview.calls import Backend
from jobyard_overview.dashboard import rendering, session
from jobyard_overview.dashboard.assets import serve_asset
from jobyard_overview.dashboard.live import Feeds, signed_out
from jobyard_overview.dashboard.pages import SCREENS
from jobyard_overview.dashboard.rendering import redirect
from jobyard_overview.dashboard.sign_in import sign_in_routes
from jobyard_overview.dashboard.visit import Screen, Visit
from jobyard_overview.routes.overview import get_overview

if TYPE_CHECKING:
    from jobyard_overview.dashboard.single_sign_on import SingleSignOn


def add_dashboard(
    app: web.Application, backend: Backend, callers: Callers, sso: "SingleSignOn | None"
) -> None:
    feeds = Feeds()

    def served(screen: Screen) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def content(visit: Visit) -> str:
            return rendering.content(visit, await screen.show(visit))

        async def handle(request: web.Request) -> web.StreamResponse:
            is_stream = screen.live and request.headers.get("Accept") == "text/event-stream"
            try:
                caller = await session.caller_of(request, callers)
            except Unauthorized:
                if is_stream:
                    return signed_out()
                return redirect(f"/sign-in?{urlencode({'next': request.rel_url.raw_path_qs})}")
            if sso and await sso.should_renew(request, caller):
                return sso.renewal(request, request.rel_url.raw_path_qs)
            visit = Visit(request, caller, backend, 200)
            if screen.path == "/" and not visit.may(get_overview):
                return redirect("/jobs")
            if is_stream:
                return await feeds.stream(visit, _audience(visit), partial(content, visit))
            try:
                view = await screen.show(visit)
                visit.check_query_was_read()
                return rendering.whole_page(visit, screen, view)
            except Refused as refusal:
                return rendering.refusal_page(visit, screen, refusal)

        return handle

    app.add_routes(sign_in_routes(callers, backend, sso))
    app.add_routes([web.get(screen.path, served(screen), allow_head=False) for screen in SCREENS])
    app.add_routes([web.get("/static/{version}/{name}", serve_asset), web.get("/favicon.ico", serve_asset)])
    app.on_cleanup.append(feeds.close)


def _audience(visit: Visit) -> str:
    """Visitors for whom this is equal see the same content. Only a user's scope depends on its name."""
    token = visit.caller.token
    name = token.name if token.role == "user" else None
    return ascii((visit.request.rel_url.raw_path_qs, token.role, token.apps, token.tenants, name))
