"""Each app's types, queues and limits, and the settings form of any definition."""

from collections.abc import Awaitable, Callable
from functools import partial

from jobyard.messages.definitions import Definition, Pausable
from jobyard.messages.settings import Kind, RunSettings, settings_class
from jobyard_overview.calls import Call
from jobyard_overview.dashboard.buttons import button
from jobyard_overview.dashboard.definition_buttons import may_override, pause_button, settings_handlers
from jobyard_overview.dashboard.setting_fields import fields_of, without
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.definitions import catalog_of
from jobyard_overview.routes import apps, queues, tasks

screens = Screens()


@screens.add("/apps", "apps")
async def show_apps(visit: Visit) -> View:
    found, catalogs = await visit.read_all(apps.list_apps), await visit.catalogs()

    def count(app: str, kind: Kind) -> int:
        return sum(map(visit.caller.sees, catalogs[app].of_kind(kind).values()))

    return View("apps.html", "Settings", {"apps": found, "count": count})


@screens.add("/apps/{app}", "apps")
async def show_app(visit: Visit) -> View:
    app = await visit.read(apps.get_app)
    values = {
        "app": app,
        "types": await visit.read_all(apps.list_types),
        "queues": await visit.read_all(queues.list_queues),
        "limits": await visit.read_all(queues.list_limits),
        "pause_button": partial(pause_button, visit),
    }
    return View("app.html", app.name, values)


async def _show_settings(kind: Kind, handler: Callable[[Call], Awaitable[Definition]], visit: Visit) -> View:
    defined = await visit.read(handler)
    change, restore = settings_handlers(kind)
    save = button(visit, change, "Save", "Saved the settings", revision=defined.revision)
    restoring = button(
        visit,
        restore,
        "Restore defaults",
        "Restored the defaults",
        question=f"Restore the defaults of {defined.name}?",
        advice=f"This clears its overrides of {', '.join(defined.overrides)}. Nothing else changes.",
        revision=defined.revision,
        danger=True,
    )
    may_change = may_override(visit, kind)
    groups = fields_of(settings_class(defined.app, kind))
    is_a_task = kind == "type" and bool((await catalog_of(visit)).task_from_code(defined.name))
    if is_a_task:
        # The task's own form has the rest. What is overridden here all the same can still be cleared.
        groups = without(groups, set(RunSettings.__struct_fields__) - set(defined.overrides))
    values = {
        "kind": kind,
        "is_a_task": is_a_task,
        "defined": defined,
        "pause": defined.pause if isinstance(defined, Pausable) else None,
        "groups": groups,
        "save": save[0] if may_change else None,
        "restore": restoring if may_change and defined.overrides else [],
    }
    return View("settings.html", f"Settings of {defined.name}", values)


_FORMS: list[tuple[Kind, str, str, Callable[[Call], Awaitable[Definition]]]] = [
    ("app", "", "apps", apps.get_app),
    ("type", "/types/{name}", "apps", apps.get_type),
    ("limit", "/limits/{name}", "apps", queues.get_limit),
    ("queue", "/queues/{name}", "apps", queues.get_queue),
    ("task", "/tasks/{name}", "tasks", tasks.get_task),
]
for _kind, _path, _section, _handler in _FORMS:
    screens.add(f"/apps/{{app}}{_path}/settings", _section, live=False)(
        partial(_show_settings, _kind, _handler)
    )
