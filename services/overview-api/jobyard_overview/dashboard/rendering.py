"""Turns views into HTML. Whatever a template prints is escaped."""

from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from jobyard.errors import Refused
from jobyard_overview.dashboard import formats, words
from jobyard_overview.dashboard.assets import STATIC
from jobyard_overview.dashboard.visit import Screen, View, Visit
from jobyard_overview.routes import apps, audit, errors, figures, jobs, lanes, overview, task_search, tokens

_SECTIONS = (
    ("overview", "Overview", "/", overview.get_overview),
    ("jobs", "Jobs", "/jobs", jobs.list_jobs),
    ("errors", "Errors", "/errors", errors.list_errors),
    ("types", "Types", "/types", figures.list_type_figures),
    ("tenants", "Tenants", "/tenants", figures.list_tenant_figures),
    ("tasks", "Tasks", "/tasks", task_search.search_tasks),
    ("queues", "Queues", "/queues", lanes.list_lanes),
    ("apps", "Settings", "/apps", apps.list_apps),
    ("tokens", "Tokens", "/tokens", tokens.list_tokens),
    ("audit", "Audit log", "/audit", audit.list_audit_records),
)

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(formats.FILTERS)
_templates.globals.update(words=words, url=formats.url, lane_url=formats.lane_url, static=STATIC)


def content(visit: Visit, view: View) -> str:
    """Shared between visitors, so it must not depend on who they are, only on what they may see and do."""
    return _templates.get_template(view.template).render(view.values, layout="content.html", visit=visit)


def whole_page(visit: Visit, screen: Screen, view: View, status: int = 200) -> web.Response:
    return _page(
        visit.request,
        view.template,
        status,
        view.values,
        layout="signed_in.html",
        visit=visit,
        title=view.title,
        section=screen.section,
        live=screen.live and status == 200,
        sections=[section for *section, handler in _SECTIONS if visit.may(handler)],
    )


def refusal_page(visit: Visit, screen: Screen, refusal: Refused) -> web.Response:
    status = 400 if refusal.status == 422 else refusal.status
    section = next(link for name, _, link, _ in _SECTIONS if name == screen.section)
    back = {400: visit.request.rel_url.raw_path, 404: section}.get(status, "/")
    view = View("error.html", words.trouble(status), {"status": status, "detail": str(refusal), "back": back})
    return whole_page(visit, screen, view, status)


def error_page(request: web.Request, status: int, detail: str) -> web.Response:
    return plain_page(request, "error.html", status, title=words.trouble(status), detail=detail, back="/")


def sign_in_page(request: web.Request, status: int = 200, **values: Any) -> web.Response:
    """`sso` is the link that begins single sign-on. With `retry`, the page loads again by itself."""
    usual = {"token": "", "next": "", "error": None, "sso": None, "sso_error": None, "retry": False}
    return plain_page(request, "sign_in.html", status, **usual | values)


def redirect(address: str) -> web.Response:
    return web.Response(status=303, headers={"Location": address})


def plain_page(request: web.Request, template: str, status: int = 200, **values: Any) -> web.Response:
    """Without navigation, for a visitor who is not known."""
    return _page(request, template, status, {"title": "Sign in"} | values, layout="plain.html")


def _page(
    request: web.Request, template: str, code: int, values: dict[str, Any], **frame: Any
) -> web.Response:
    frame |= {"status": code, "now": datetime.now(UTC), "theme": request.cookies.get("jobyard_theme")}
    html = _templates.get_template(template).render(values | frame)
    return web.Response(status=code, text=html, content_type="text/html")
