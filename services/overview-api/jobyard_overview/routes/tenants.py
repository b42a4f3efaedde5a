"""One tenant's terms, pausing it, and deleting it."""

import heapq
from datetime import datetime

from jobyard.errors import Forbidden, NotFound
from jobyard.messages import subjects
from jobyard.messages.api import Page, Paging
from jobyard.messages.changes import SetPause
from jobyard.messages.definitions import PauseBody
from jobyard.messages.settings import TERMS
from jobyard.messages.tenants import Deletion, DeletionQuery, OfTenant, TenantView, Term
from jobyard.names import unknown
from jobyard_overview.access import ADMINS, OPERATORS, READERS, Caller
from jobyard_overview.calls import Call, Routes
from jobyard_overview.definitions import catalog_of
from jobyard_overview.departure import Departure
from jobyard_server.catalog.catalog import Catalog

routes = Routes()


@routes.add("GET", "/apps/{app}/tenants", READERS)
async def list_tenants(call: Call, query: Paging) -> Page[TenantView]:
    """Those that have terms of their own or a pause, each with only the terms that are its own."""
    catalog, scope, now = await catalog_of(call), call.caller.token.tenants, await _now(call)
    visible = (name for name in catalog.tenants if name > (query.cursor or "") and name in (scope or [name]))
    found = heapq.nsmallest(query.limit + 1, visible)
    items = [_view(call.caller, catalog, name, now, only_own=True) for name in found[: query.limit]]
    return Page(items, items[-1].tenant if len(found) > query.limit else None)


@routes.add("GET", "/apps/{app}/tenant", READERS)
async def get_tenant(call: Call, query: OfTenant) -> TenantView:
    """Its pause, and each setting that it can have its own value of. To change one, see that one's route."""
    call.caller.tenant_meant(query.tenant)
    view = _view(call.caller, await catalog_of(call), query.tenant, await _now(call))
    call.headers["ETag"] = f'"{view.revision}"'
    return view


@routes.add("POST", "/apps/{app}/tenant/pause", OPERATORS)
async def pause_tenant(call: Call, query: OfTenant, body: PauseBody) -> TenantView:
    """Its jobs are still accepted, and wait."""
    return await _set_pause(call, query, body)


@routes.add("POST", "/apps/{app}/tenant/resume", OPERATORS)
async def resume_tenant(call: Call, query: OfTenant) -> TenantView:
    return await _set_pause(call, query, None)


@routes.add("DELETE", "/tenant", ADMINS)
async def delete_tenant(call: Call, query: DeletionQuery) -> Deletion:
    """Cancels all of its work. Deletes its jobs with their logs, its tasks, terms, tokens and figures.

    One call works for about ten seconds. Call again until the answer says `done`.
    """
    _check_may_decide(call.caller)
    catalogs = await call.catalogs()
    if query.app and query.app not in catalogs:
        raise NotFound(unknown("app", query.app, catalogs))
    only_apps = [query.app] if query.app else call.caller.token.apps
    chosen = [catalogs[query.app]] if query.app else catalogs.values()
    departure = Departure(call, query.tenant, chosen, only_apps)
    return await (departure.survey(counts_jobs=True) if query.dry_run else departure.carry_out())


async def _set_pause(call: Call, query: OfTenant, body: PauseBody | None) -> TenantView:
    catalog = await catalog_of(call)
    _check_may_decide(call.caller)
    request = SetPause(
        **call.edit,
        kind="tenant",
        name=query.tenant,
        paused=body is not None,
        span=body.span if body else None,
        note=body.note if body else None,
        revision=call.revision,
    )
    await call.ask(subjects.settings(catalog.app, "set_pause"), request, bool)
    return await get_tenant(call, query)


def _check_may_decide(caller: Caller) -> None:
    """A customer must not lift the pause that its provider has set, nor erase its own audit records."""
    if not caller.sees_all_tenants:
        raise Forbidden("your access is limited to tenants, so you cannot pause, resume or delete one")


async def _now(call: Call) -> datetime:
    async with call.backend.database.connection() as connection:
        now: datetime = await connection.fetchval("SELECT now()")
    return now


def _view(
    caller: Caller, catalog: Catalog, name: str, now: datetime, *, only_own: bool = False
) -> TenantView:
    tenant, terms = catalog.tenant(name), []
    for kind, fields in TERMS.items():
        for _, defined in sorted(catalog.of_kind(kind).items()):
            own = tenant.terms_for(defined)
            is_apart = getattr(defined.settings, "per_tenant", True)
            if caller.sees(defined) and is_apart and not defined.alias_of:
                terms += [
                    Term(
                        kind=kind,
                        name=defined.name,
                        field=field,
                        usual=getattr(defined.settings, field),
                        override=own.get(field),
                    )
                    for field in fields
                    if field in own or not only_own
                ]
    pause = caller.pause_of(tenant, now)
    return TenantView(
        app=catalog.app, tenant=name, revision=tenant.revision, paused=bool(pause), pause=pause, terms=terms
    )
