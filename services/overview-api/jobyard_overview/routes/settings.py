"""Overriding settings: of one definition, or of a whole app at once."""

from typing import Any

from msgspec import Struct

from jobyard.errors import Forbidden, Invalid
from jobyard.messages import subjects
from jobyard.messages.changes import ChangeSettings, Differences, Override
from jobyard.messages.definitions import (
    SECTIONS,
    AppPatch,
    Definition,
    DryRun,
    LimitPatch,
    Overrides,
    QueuePatch,
    QueueView,
    TaskPatch,
    TaskView,
    TenantOverrides,
    TypePatch,
    TypeView,
)
from jobyard.messages.settings import TERMS, Kind
from jobyard.messages.tenants import MaybeOfTenant
from jobyard_overview.access import ADMINS
from jobyard_overview.calls import Call, Route, Routes, given_fields
from jobyard_overview.definitions import (
    catalog_of,
    check_after_is_visible,
    check_queue_of_task,
    find,
    show_after_change,
)
from jobyard_server.catalog.defined import Task

routes = Routes()

_FOR_ALL = MaybeOfTenant()


def _add_routes(kind: Kind, path: str, patch: type, view: type) -> None:
    async def change(call: Call, body: Struct, query: MaybeOfTenant = _FOR_ALL) -> Any:
        """Merges into the overrides; null or "" clears a field. With If-Match, only on that revision."""
        return await _override(call, kind, query.tenant, given_fields(body), replace=False)

    async def restore(call: Call, query: MaybeOfTenant = _FOR_ALL) -> Any:
        """Clears all of its overrides."""
        return await _override(call, kind, query.tenant, {}, replace=True)

    change.__name__, restore.__name__ = f"change_{kind}_settings", f"restore_{kind}_defaults"
    types = {"return": view} | ({"query": MaybeOfTenant} if kind in TERMS else {})
    routes.append(Route("PATCH", f"{path}/settings", ADMINS, 200, change, types | {"body": patch}))
    routes.append(Route("DELETE", f"{path}/settings", ADMINS, 200, restore, types))


_add_routes("app", "/apps/{app}", AppPatch, Definition)
_add_routes("type", "/apps/{app}/types/{name}", TypePatch, TypeView)
_add_routes("task", "/apps/{app}/tasks/{name}", TaskPatch, TaskView)
_add_routes("queue", "/apps/{app}/queues/{name}", QueuePatch, QueueView)
_add_routes("limit", "/apps/{app}/limits/{name}", LimitPatch, Definition)


@routes.add("GET", "/apps/{app}/overrides", ADMINS)
async def export_overrides(call: Call) -> Overrides:
    catalog = await catalog_of(call)
    call.caller.check_may_change(catalog.own)
    sections = {
        section: {
            name: each.overrides
            for name, each in sorted(catalog.of_kind(kind).items())
            if each.overrides and not each.alias_of
        }
        for section, kind in SECTIONS.items()
    }
    call.headers["ETag"] = f'"{catalog.version}"'
    tenants = {
        name: TenantOverrides(
            settings=each.terms_for(catalog.own),
            types={catalog.current_name(type): own for type, own in each.overrides.get("type", {}).items()},
            limits=each.overrides.get("limit", {}),
        )
        for name, each in sorted(catalog.tenants.items())
        if each.overrides
    }
    return Overrides(app=catalog.app, settings=catalog.own.overrides, tenants=tenants, **sections)


@routes.add("PUT", "/apps/{app}/overrides", ADMINS)
async def apply_overrides(call: Call, query: DryRun, body: Overrides) -> Differences:
    """Makes these the app's only overrides: all of them, or if one is invalid, none."""
    catalog = await catalog_of(call)
    call.caller.check_may_change(catalog.own)
    if body.app not in (None, catalog.app):
        raise Invalid(f"app: these are the settings of {body.app}, not of {catalog.app}")
    overrides = _listed(catalog.app, body, None)
    overrides += [each for tenant, own in body.tenants.items() for each in _listed(catalog.app, own, tenant)]
    return await _ask(
        call, overrides=overrides, clear_others=True, dry_run=query.dry_run, version=call.revision
    )


def _listed(app: str, given: Overrides | TenantOverrides, tenant: str | None) -> list[Override]:
    return [Override(kind="app", name=app, tenant=tenant, values=given.settings, replace=True)] + [
        Override(kind=kind, name=name, tenant=tenant, values=values, replace=True)
        for section, kind in SECTIONS.items()
        for name, values in getattr(given, section, {}).items()
    ]


async def _override(
    call: Call, kind: Kind, tenant: str | None, values: dict[str, Any], *, replace: bool
) -> Any:
    catalog, defined = await find(call, kind)
    if tenant and not call.caller.sees_all_tenants:
        raise Forbidden("your access is limited to tenants, so you cannot change a tenant's terms")
    call.caller.check_may_change(defined)
    if isinstance(defined, Task):
        overrides = values if replace else defined.overrides | values
        check_queue_of_task(call.caller, catalog, defined.type, defined.defaults, overrides)
    await check_after_is_visible(call, values)
    await _ask(
        call,
        overrides=[
            Override(
                kind=kind,
                name=defined.name,
                tenant=tenant,
                values=values,
                replace=replace,
                revision=call.revision,
            )
        ],
    )
    view = await show_after_change(call, kind, Definition)
    if tenant:
        # For a tenant, the defaults are what is in force for the others.
        own = (await catalog_of(call)).tenant(tenant)
        view.defaults, view.overrides, view.revision = view.settings, own.terms_for(defined), own.revision
        view.settings = view.defaults | view.overrides
        call.headers["ETag"] = f'"{own.revision}"'
    return view


async def _ask(call: Call, **request: Any) -> Differences:
    change = ChangeSettings(**call.edit, **request)
    return await call.ask(subjects.settings(call.path("app"), "change"), change, Differences)
