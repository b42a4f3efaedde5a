"""Checks and stores what admins override."""

from typing import Any

from jobyard import layers
from jobyard.errors import Invalid, Outdated
from jobyard.messages.changes import ChangeSettings, Difference, Differences, Override
from jobyard.messages.settings import Kind, Settings, TaskSettings, settings_class
from jobyard.names import unknown
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined, Task
from jobyard_server.database.statements import Statements
from jobyard_settings.references import check_references
from jobyard_settings.saving import Save, check_revision
from jobyard_settings.tenants import change_terms

sql = Statements(__file__)

_MOST_DIFFERENCES_TOLD = 1_000


async def change_settings(save: Save, request: ChangeSettings) -> Differences:
    if request.version not in (None, save.catalog.version):
        raise Outdated(f"app {save.catalog.app} has changed since its overrides were read: read them again")
    changed, settings = _new_overrides(save.catalog, request)
    differences = [
        Difference(defined.kind, defined.name, field, defined.overrides.get(field), after.get(field))
        for defined, after in changed
        for field in sorted({*defined.overrides, *after})
        if defined.overrides.get(field) != after.get(field)
    ]
    differences += await change_terms(save, request, settings)
    if changed and not request.dry_run:
        rows = [
            {"kind": defined.kind, "name": defined.name, "overrides": after} for defined, after in changed
        ]
        await sql.store.rows(save.connection, app=save.catalog.app, revision=save.revision, rows=rows)
        for defined, after in changed:
            action = "change_settings" if after else "restore_defaults"
            tenant = defined.tenant if isinstance(defined, Task) else None
            save.record(action, defined.kind, defined.name, defined.overrides, after, tenant)
    return Differences(len(differences), differences[:_MOST_DIFFERENCES_TOLD])


def _new_overrides(
    catalog: Catalog, request: ChangeSettings
) -> tuple[list[tuple[Defined[Any], dict[str, Any]]], dict[tuple[Kind, str], Settings]]:
    """Each definition whose overrides would change, with the new ones, and the settings that follow."""
    wanted = {(each.kind, each.name): each for each in request.overrides if not each.tenant}
    for kind, name in list(wanted):
        if kind == "type" and (current := catalog.current_name(name)) != name:
            override = wanted.pop((kind, name))
            if wanted.setdefault((kind, current), override).values != override.values:
                raise Invalid(f"type {name} is an old name of {current}: give overrides for only one of them")
    if request.clear_others:
        cleared = (
            Override(kind=each.kind, name=each.name, replace=True)
            for each in catalog
            if each.overrides and not each.alias_of
        )
        wanted = {(each.kind, each.name): each for each in cleared} | wanted
    changed = []
    settings: dict[tuple[Kind, str], Settings] = {}
    for (kind, name), override in wanted.items():
        if not (defined := catalog.of_kind(kind).get(name)):
            raise Invalid(unknown(kind, name, catalog.of_kind(kind)))
        check_revision(defined, override.revision)
        try:
            after = merged(
                {} if override.replace else defined.overrides,
                override.values,
                settings_class(catalog.app, kind),
            )
            if after != defined.overrides:
                _check_has_effect(catalog, defined, after)
                settings[kind, name] = catalog.settings_with(defined, after)
                changed.append((defined, after))
        except Invalid as error:
            raise Invalid(f"{kind} {name}: {error}" if request.clear_others else str(error)) from None
    check_references(catalog, settings)
    return changed, settings


def _check_has_effect(catalog: Catalog, defined: Defined[Any], after: dict[str, Any]) -> None:
    task = catalog.task_from_code(defined.name) if defined.kind == "type" else None
    for field, value in after.items():
        if task and field in task.given and value != defined.overrides.get(field):
            raise Invalid(
                f"{field}: all jobs of this type are runs of the task {task.name}, which sets its own:"
                " override it on the task"
            )


def merged(old: layers.Values, new: layers.Values, kind: type[Settings]) -> dict[str, Any]:
    """A new schedule takes the old one's place, whether either is `every` or `cron`."""
    if kind is TaskSettings and any(new.get(field) not in (None, "") for field in layers.SCHEDULES):
        old = {field: value for field, value in old.items() if field not in layers.SCHEDULES}
    return layers.tidied({**old, **new}, kind)
