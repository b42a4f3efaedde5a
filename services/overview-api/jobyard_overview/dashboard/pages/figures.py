"""How types and tenants are doing: the two lists, and the page of each."""

import asyncio
from functools import partial
from typing import Any

from msgspec import structs

from jobyard.messages.fields import Text
from jobyard.messages.figures import (
    AppsQuery,
    ErrorQuery,
    ErrorsQuery,
    Figures,
    FiguresQuery,
    TenantFiguresQuery,
    TypeFiguresQuery,
)
from jobyard.messages.settings import SYSTEM
from jobyard.messages.tenants import OfTenant, TenantView
from jobyard_overview.dashboard import charts
from jobyard_overview.dashboard.pages.errors import error_rows
from jobyard_overview.dashboard.tenant_buttons import tenant_pause_button, term_button
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.definitions import find
from jobyard_overview.routes import figures, tenants

screens = Screens()

_ERRORS, _TYPES = 5, 10


class TenantQuery(AppsQuery, kw_only=True):
    """The name is no part of the path, because a tenant's name may be any text."""

    name: Text


@screens.add("/types", "types")
async def show_types(visit: Visit) -> View:
    query = visit.query(TypeFiguresQuery, limit=50)
    values = {"query": query, "page": await visit.read(figures.list_type_figures, query), "kind": "type"}
    return View("figure_list.html", "Types", values | {"apps": sorted(await visit.catalogs())})


@screens.add("/tenants", "tenants")
async def show_tenants(visit: Visit) -> View:
    query = visit.query(TenantFiguresQuery)
    values = {"query": query, "page": await visit.read(figures.list_tenant_figures, query), "kind": "tenant"}
    return View("figure_list.html", "Tenants", values | {"apps": sorted(await visit.catalogs())})


@screens.add("/apps/{app}/types/{name}", "types")
async def show_type(visit: Visit) -> View:
    asked, (catalog, defined) = visit.query(ErrorQuery), await find(visit, "type")
    query = FiguresQuery(
        **structs.asdict(asked), app=catalog.app, type=defined.name, system=defined.settings.system
    )
    values = await _page(visit, query)
    return View("figures.html", defined.name, values | {"by_type": [], "terms": [], "full_quotas": {}})


@screens.add("/tenant", "tenants")
async def show_tenant(visit: Visit) -> View:
    asked = visit.query(TenantQuery)
    which: dict[str, Any] = {
        "tenant": asked.name,
        "app": asked.app,
        "hours": asked.hours,
        "system": asked.system,
    }
    values, types = await asyncio.gather(
        _page(visit, FiguresQuery(**which)),
        visit.read(figures.list_type_figures, TypeFiguresQuery(**which, limit=1000)),
    )
    sized = [(each.completed + each.failed + each.waiting + each.running, each) for each in types.items]
    busiest = [each for size, each in sorted(sized, key=lambda pair: -pair[0])[:_TYPES] if size]
    terms = await _terms(visit, asked, {(each.app, each.type) for size, each in sized if size})
    values |= {
        "by_type": busiest,
        "apps": sorted(await visit.catalogs()),
        "terms": terms,
        "full_quotas": {
            view.app: quota
            for view in terms
            if (quota := _quota_of(view)) is not None
            and sum(each.waiting for each in types.items if each.app == view.app) >= quota
        },
        "pause_button": partial(tenant_pause_button, visit),
        "term_button": partial(term_button, visit),
    }
    return View("figures.html", asked.name, values)


def _quota_of(view: TenantView) -> Any:
    term = next(each for each in view.terms if each.field == "tenant_max_waiting")
    return term.usual if term.override is None else term.override


async def _terms(visit: Visit, asked: TenantQuery, used: set[tuple[str, str]]) -> list[TenantView]:
    """For the apps where the tenant has jobs or terms, or else for all. Types show if limited or used."""
    catalogs = {
        app: each
        for app, each in (await visit.catalogs()).items()
        if asked.app in (None, app) and app != SYSTEM
    }
    apps = {app for app, _ in used} | {app for app, each in catalogs.items() if asked.name in each.tenants}
    views = []
    for app in sorted(apps & catalogs.keys() or catalogs):
        views.append(view := await visit.at(app=app).read(tenants.get_tenant, OfTenant(tenant=asked.name)))
        view.terms = [
            each
            for each in view.terms
            if each.kind != "type" or (app, each.name) in used or (each.usual, each.override) != (None, None)
        ]
    return views


async def _page(visit: Visit, query: FiguresQuery) -> dict[str, Any]:
    found, errors = await asyncio.gather(
        visit.read(figures.get_figures, query),
        error_rows(visit, ErrorsQuery(**structs.asdict(query), limit=_ERRORS)),
    )
    counts = {
        name: [getattr(each, name) for each in found.periods] for name in ("failed", "retries", "completed")
    }
    return {
        "query": query,
        "figures": found,
        "errors": errors,
        "axis": charts.Axis([each.start for each in found.periods], found.period_seconds, found.releases),
        "throughput": charts.bars(counts),
        "wait": _percentiles(found, "wait"),
        "run": _percentiles(found, "run"),
    }


def _percentiles(found: Figures, name: str) -> charts.Chart:
    times = [getattr(period, name) for period in found.periods]
    return charts.lines({rank: [each and getattr(each, rank) for each in times] for rank in ("p50", "p95")})
