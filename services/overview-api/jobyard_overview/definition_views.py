"""Shapes definitions as the API shows them."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from asyncpg import Connection, Record
from msgspec import Raw

from jobyard.cron import Cron
from jobyard.durations import in_words
from jobyard.errors import Invalid
from jobyard.messages.changes import Pause
from jobyard.messages.codec import as_dict, decode
from jobyard.messages.definitions import Definition, QueueView, TaskStatus, TaskView, TypeView
from jobyard.messages.fields import name_in
from jobyard.messages.settings import RunSettings, Settings
from jobyard_overview.access import Caller
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined, Task
from jobyard_server.catalog.queueing import settings_in
from jobyard_server.catalog.tenant_lanes import has_pending_change
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def views(
    connection: Connection, caller: Caller, catalog: Catalog, found: list[Defined[Any]]
) -> list[Any]:
    task_ids = [each.id for each in found if isinstance(each, Task)]
    states = {row["id"]: row for row in await sql.task_states.rows(connection, app=catalog.app, ids=task_ids)}
    now = await connection.fetchval("SELECT now()")
    shaped: list[Definition] = []
    for defined in found:
        if isinstance(defined, Task):
            shaped.append(_task(caller, catalog, defined, states[defined.id]))
        elif defined.kind == "type":
            shaped.append(_type(catalog, defined, caller.pause_of(defined, now)))
        elif defined.kind == "queue":
            shaped.append(_queue(catalog, defined, caller.pause_of(defined, now)))
        else:
            shaped.append(Definition(**_layers(catalog, defined)))
    return shaped


def _layers(catalog: Catalog, defined: Defined[Any]) -> dict[str, Any]:
    defaults = defined.defaults
    with suppress(Invalid):
        defaults = _shown(catalog, defined, catalog.settings_with(defined, {}))
    return {
        "app": catalog.app,
        "name": defined.name,
        "revision": defined.revision,
        "defaults": defaults,
        "overrides": defined.overrides,
        "settings": _shown(catalog, defined, defined.settings),
        "warnings": [defined.problem] if defined.problem else [],
    }


def _shown(catalog: Catalog, defined: Defined[Any], settings: Settings) -> dict[str, Any]:
    return as_dict(settings_in(catalog, getattr(settings, "queue", None), defined, settings))


def _pause(pause: Pause | None) -> dict[str, Any]:
    return {"paused": pause is not None, "pause": pause}


def _type(catalog: Catalog, type: Defined[Any], pause: Pause | None) -> TypeView:
    """All jobs of the type of a task from code are its runs, so the task's settings are those in force."""
    schema = decode(type.args_schema, dict) if type.args_schema else None
    view = TypeView(**_layers(catalog, type), **_pause(pause), args_schema=schema, alias_of=type.alias_of)
    if task := catalog.task_from_code(type.name):
        of_runs = _shown(catalog, task, task.settings)
        view.settings |= {field: of_runs[field] for field in RunSettings.__struct_fields__}
        view.warnings += [
            f"its override of {field} has no effect, because the task {task.name} sets its own"
            for field in type.overrides
            if field in task.given
        ]
    return view


def _queue(catalog: Catalog, queue: Defined[Any], pause: Pause | None) -> QueueView:
    view = QueueView(**_layers(catalog, queue), **_pause(pause), pending={})
    view.settings["per_tenant"] = queue.lanes_per_tenant
    if has_pending_change(queue):
        view.pending["per_tenant"] = not queue.lanes_per_tenant
        view.warnings.append(
            f"turning per_tenant {'off' if queue.lanes_per_tenant else 'on'} is pending:"
            " it takes effect when the queue is next empty"
        )
    return view


def _task(caller: Caller, catalog: Catalog, task: Task, state: Record) -> TaskView:
    settings, status = task.settings, task_status(task, state)
    layers = _layers(catalog, task)
    for name in ("defaults", "overrides", "settings"):
        layers[name] = _with_visible_after(layers[name], caller, catalog)
    after = layers["settings"].get("after")
    view = TaskView(
        **layers,
        **{name: getattr(settings, name) for name in ("title", "description", "group", "priority")},
        **{name: state[name] for name in ("last_success_at", "average_queue_seconds", "average_run_seconds")},
        state=status,
        type=task.type,
        args=Raw(task.args),
        tenant=task.tenant,
        content=task.content,
        creator=task.creator and name_in(task.creator),
        schedule=_in_words(task, after),
        run=state["run_id"],
        next_run_at=state["next_run_at"] if status in ("active", "paused") else None,
        paused_until=state["paused_at"] + settings.error_pause if status == "paused" else None,
    )
    if settings.auto_pause and not _window_can_fill(catalog, task):
        view.warnings.append(
            f"error_window is too short ever to hold {settings.min_runs} runs, so the task never pauses"
        )
    if settings.after and (settings.after not in catalog.tasks or catalog.tasks[settings.after].retired):
        view.warnings.append(f"it runs after {after}, which no longer runs")
    return view


def _with_visible_after(values: dict[str, Any], caller: Caller, catalog: Catalog) -> dict[str, Any]:
    """Someone who sees more can make a task run after one that this caller may not see."""
    earlier = catalog.tasks.get(str(values.get("after") or ""))
    return values | {"after": "another task"} if earlier and not caller.sees(earlier) else values


async def halted_tasks(connection: Connection) -> dict[int, Record]:
    """The states of the few tasks that are paused or suspended, by id. `task_status` needs no others."""
    return {row["task_id"]: row for row in await sql.halted_tasks.rows(connection)}


def task_status(task: Task, state: Record | None) -> TaskStatus:
    conditions: dict[TaskStatus, object] = {
        "retired": task.retired,
        "invalid": task.problem,
        "disabled": not task.settings.enabled,
        "suspended": state and state["suspended"],
        "paused": state and state["paused_at"] and task.settings.auto_pause,
        "active": True,
    }
    return next(status for status, holds in conditions.items() if holds)


def _in_words(task: Task, after: str | None) -> str:
    settings, parts = task.settings, []
    if settings.cron:
        parts.append(Cron(settings.cron, settings.timezone).words)
    elif settings.every is not None:
        parts.append(f"Every {in_words(settings.every.total_seconds())}" if settings.every else "Every cycle")
    if after:
        parts.append(f"{'after' if parts else 'After'} {after}")
    return ", and ".join(parts) or "Only when asked"


def _window_can_fill(catalog: Catalog, task: Task) -> bool:
    """By its schedule alone. For cron, it looks at the coming ticks."""
    settings = task.settings
    if settings.every is not None:
        gap = max(settings.every, catalog.settings.cycle)
        return gap.total_seconds() * (settings.min_runs - 1) < settings.error_window.total_seconds()
    if not settings.cron or settings.min_runs > 100:
        return True
    cron, ticks = Cron(settings.cron, settings.timezone), [datetime.now(UTC)]
    for count in range(1, settings.min_runs + 50):
        ticks.append(cron.after(ticks[-1]))
        if count >= settings.min_runs and ticks[-1] - ticks[-settings.min_runs] < settings.error_window:
            return True
    return False
