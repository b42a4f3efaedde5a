"""Stores a tenant's own terms and its pause, and deletes those and its tasks when it leaves."""

from collections.abc import Mapping
from typing import Any

from jobyard import layers
from jobyard.errors import Conflict, Invalid
from jobyard.messages.changes import ChangeSettings, DeleteTenant, Difference, Override, Pause
from jobyard.messages.fields import name_in
from jobyard.messages.settings import TERMS, Kind, Settings, settings_class
from jobyard.names import quoted, unknown
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statements
from jobyard_settings.saving import Save, check_revision

sql = Statements(__file__)

_Terms = dict[tuple[Kind, str], dict[str, Any]]
"""One tenant's overrides, by the kind and the current name of each definition."""


async def change_terms(
    save: Save, request: ChangeSettings, settings: Mapping[tuple[Kind, str], Settings]
) -> list[Difference]:
    """`settings` are those that the same request puts in force for all tenants."""
    catalog = save.catalog
    wanted: dict[str, _Terms] = {name: {} for name in catalog.tenants if request.clear_others}
    for override in request.overrides:
        if tenant := override.tenant:
            check_revision(catalog.tenant(tenant), override.revision)
            terms = wanted.setdefault(tenant, {} if request.clear_others else _terms_of(catalog, tenant))
            try:
                _apply(catalog, terms, override, settings)
            except Invalid as error:
                where = f"tenant {quoted(tenant)}: {override.kind} {override.name}: " * request.clear_others
                raise Invalid(f"{where}{error}") from None
    differences, rows = [], []
    for tenant, after in wanted.items():
        before = _terms_of(catalog, tenant)
        changed = sorted(key for key in {*before, *after} if before.get(key, {}) != after.get(key, {}))
        for key in changed:
            old, new = before.get(key, {}), after.get(key, {})
            fields = sorted(field for field in {*old, *new} if old.get(field) != new.get(field))
            differences += [
                Difference(*key, field, old.get(field), new.get(field), tenant) for field in fields
            ]
            if not request.dry_run:
                save.record("change_terms" if new else "restore_terms", *key, old, new, tenant)
        if changed and not request.dry_run:
            rows.append(_row(tenant, after, catalog.tenant(tenant).pause))
    await _store(save, rows)
    return differences


async def store_pause(save: Save, tenant: str, pause: Pause | None) -> None:
    """Audited under the app's name: a record's name goes into a NATS subject, and a tenant is any text."""
    catalog, action = save.catalog, "pause_tenant" if pause else "resume_tenant"
    await _store(save, [_row(tenant, _terms_of(catalog, tenant), pause)])
    save.record(action, "app", catalog.app, catalog.tenant(tenant).pause, pause, tenant)


async def delete_tenant(save: Save, request: DeleteTenant) -> None:
    catalog, tenant = save.catalog, request.tenant
    tasks = {name for name, task in catalog.tasks.items() if task.tenant == tenant}
    for name, task in catalog.tasks.items():
        if task.settings.after in tasks and name not in tasks:
            raise Conflict(
                f"task {name} runs after the tenant's task {task.settings.after}: change that first"
            )
    for name in sorted(tasks):
        await save.delete("task", name)
        save.record("delete_task", "task", name, None, None, tenant)
    if request.jobs_are_gone:
        await _store(save, [_row(tenant, {}, None)] if tenant in catalog.tenants else [])
        save.record("delete_tenant", "app", catalog.app, None, None, tenant)
    else:
        now = await save.connection.fetchval("SELECT clock_timestamp()")
        await store_pause(
            save, tenant, Pause(by=name_in(request.by), at=now, until=None, note="It is being deleted")
        )


def _terms_of(catalog: Catalog, tenant: str) -> _Terms:
    return {
        (kind, catalog.current_name(name) if kind == "type" else name): values
        for kind in TERMS
        for name, values in catalog.tenant(tenant).overrides.get(kind, {}).items()
    }


def _apply(
    catalog: Catalog, terms: _Terms, override: Override, settings: Mapping[tuple[Kind, str], Settings]
) -> None:
    kind = override.kind
    key = kind, catalog.current_name(override.name) if kind == "type" else override.name
    if not (defined := catalog.of_kind(kind).get(key[1])):
        raise Invalid(unknown(kind, override.name, catalog.of_kind(kind)))
    if others := [field for field in override.values if field not in TERMS.get(kind, ())]:
        allowed = " and ".join(TERMS.get(kind, ["nothing"]))
        raise Invalid(
            f"{others[0]}: this holds for all tenants. Of a {kind}, one tenant can have its own {allowed}"
        )
    old = {} if override.replace else terms.get(key, {})
    terms[key] = layers.tidied(old | override.values, settings_class(catalog.app, kind))
    is_new = terms[key] and terms[key] != catalog.tenant(override.tenant or "").terms_for(defined)
    if is_new and not getattr(settings.get(key, defined.settings), "per_tenant", True):
        raise Invalid(f"all tenants share the limit {defined.name}: to give one its own, turn on per_tenant")


def _row(tenant: str, terms: _Terms, pause: Pause | None) -> dict[str, Any]:
    overrides: dict[str, dict[str, Any]] = {}
    for (kind, name), values in terms.items():
        if values:
            overrides.setdefault(kind, {})[name] = values
    return {"tenant": tenant, "overrides": overrides, "pause": pause}


async def _store(save: Save, rows: list[dict[str, Any]]) -> None:
    if rows:
        await sql.store.rows(save.connection, app=save.catalog.app, revision=save.revision, rows=rows)
