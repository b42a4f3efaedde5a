"""The buttons of tasks, job types, queues and lanes."""

from jobyard.messages.definitions import Lane, Pausable, TaskView
from jobyard.messages.settings import Kind
from jobyard_overview.dashboard.buttons import Button, button
from jobyard_overview.dashboard.visit import Handler, Visit
from jobyard_overview.routes import lanes, queues, settings, tasks
from jobyard_server.catalog.catalog import Catalog

_SETTINGS_HANDLERS = {route.handler.__name__: route.handler for route in settings.routes}


def settings_handlers(kind: Kind) -> tuple[Handler, Handler]:
    """The one that saves overrides, and the one that restores the defaults."""
    return _SETTINGS_HANDLERS[f"change_{kind}_settings"], _SETTINGS_HANDLERS[f"restore_{kind}_defaults"]


def may_override(visit: Visit, kind: Kind) -> bool:
    return visit.may(settings_handlers(kind)[0]) and (kind == "task" or visit.caller.sees_all_tenants)


def run_buttons(visit: Visit, task: TaskView, catalog: Catalog) -> list[Button]:
    visit, found = visit.at(app=task.app, name=task.name), []
    if task.state in ("paused", "suspended"):
        found += button(visit, tasks.resume_task, "Resume", f"Resumed {task.title}")
    may_run = catalog.settings.allow_run_now or visit.caller.is_admin
    may_run &= visit.caller.may_hold_up(catalog, task.settings["queue"])
    if task.state in ("active", "paused") and may_run and not task.run:
        found += button(visit, tasks.run_task, "Run now", f"Made a run of {task.title}")
    return found


def switch_button(visit: Visit, task: TaskView) -> list[Button]:
    """A task from code is switched by an override, and so is one that an override has switched already."""
    if task.state == "retired":
        return []
    visit, enable = visit.at(app=task.app, name=task.name), not task.settings["enabled"]
    label, done = ("Enable", f"Enabled {task.title}") if enable else ("Disable", f"Disabled {task.title}")
    if task.creator and "enabled" not in task.overrides:
        return button(visit, tasks.change_task, label, done, body={"enabled": enable})
    value = None if enable == task.defaults.get("enabled") else enable
    return button(visit, settings_handlers("task")[0], label, done, body={"enabled": value})


def delete_task_button(visit: Visit, task: TaskView) -> list[Button]:
    found = button(
        visit,
        tasks.delete_task,
        "Delete",
        f"Deleted {task.title}",
        question=f"Delete the task {task.title}?",
        advice="It makes no more runs. Its jobs stay, without the link to it or its content.",
        confirm="Delete task",
        revision=task.revision,
        then="/tasks",
        danger=True,
    )
    return found if task.creator else []


def pause_button(visit: Visit, kind: str, defined: Pausable, *, named: bool = False) -> list[Button]:
    """Resumes the type or queue if it is paused."""
    if not visit.caller.sees_all_tenants:
        return []
    visit, name = visit.at(app=defined.app, name=defined.name), f"the {kind} {defined.name}"
    if defined.paused:
        handler = queues.resume_queue if kind == "queue" else queues.resume_type
        return button(
            visit,
            handler,
            f"Resume {name}" if named else "Resume",
            f"Resumed {name}",
            revision=defined.revision,
        )
    return button(
        visit,
        queues.pause_queue if kind == "queue" else queues.pause_type,
        "Pause",
        f"Paused {name}",
        question=f"Pause {name}?",
        advice="Its jobs are still accepted, and wait. Those that run now go on.",
        confirm=f"Pause {kind}",
        fields="pause",
        revision=defined.revision,
    )


def queue_buttons(visit: Visit, queue: Pausable) -> list[Button]:
    delete = button(
        visit.at(app=queue.app, name=queue.name),
        queues.delete_queue,
        "Delete",
        f"Deleted the queue {queue.name}",
        question=f"Delete the queue {queue.name}?",
        advice="This works only if no code declares it, no job type names it, and it holds no jobs.",
        confirm="Delete queue",
        then="/queues",
        danger=True,
    )
    return pause_button(visit, "queue", queue) + delete if visit.caller.sees_all_tenants else []


def new_queue_button(visit: Visit, app: str) -> list[Button]:
    how = {"question": f"New queue in {app}", "confirm": "Create queue", "fields": "queue"}
    found = button(visit.at(app=app), queues.create_queue, "New queue", "Created the queue", **how)
    return found if visit.caller.sees_all_tenants else []


def lane_rate_button(visit: Visit, lane: Lane, label: str) -> list[Button]:
    of_tenant = {"tenant": lane.tenant} if lane.tenant else {}
    found = button(
        visit,
        lanes.change_lane,
        label,
        "Changed the lane's rate limit",
        query={"key": lane.key or ""} | of_tenant,
        question=f"Rate limit of the lane {lane.key or 'without a key'}"
        + (f" of {lane.tenant}" if of_tenant else ""),
        confirm="Save",
        fields="rate",
        advice=_rate_in_force(lane),
        values={"rate_limit": lane.own_rate_limit},
        revision=lane.revision,
    )
    return found if lane.tenant or visit.caller.sees_all_tenants else []


def _rate_in_force(lane: Lane) -> str:
    if lane.rate_limit is None:
        return "Neither the lane nor its queue has a limit now."
    whose = "its queue's limit" if lane.own_rate_limit is None else "a limit of its own"
    return f"It now has {whose}: {lane.rate_limit:,} an hour."
