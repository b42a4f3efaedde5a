"""The list of tasks, one task with its runs, and the form that makes or changes one."""

from datetime import UTC, datetime, timedelta
from typing import get_args

from msgspec import structs

from jobyard.errors import Conflict
from jobyard.messages.api import JobQuery, PageSize
from jobyard.messages.definitions import TasksQuery, TaskStatus, TaskView
from jobyard.messages.fields import Id, Strict
from jobyard.messages.settings import SYSTEM, TaskGroup
from jobyard_overview.dashboard.buttons import button
from jobyard_overview.dashboard.definition_buttons import delete_task_button, run_buttons, switch_button
from jobyard_overview.dashboard.visit import ROUTE_OF, Screens, View, Visit
from jobyard_overview.definitions import catalog_of
from jobyard_overview.routes import jobs, task_search, tasks
from jobyard_server.catalog.catalog import Catalog

screens = Screens()


class _Runs(Strict, kw_only=True):
    limit: PageSize = 30
    cursor: Id | None = None


@screens.add("/tasks", "tasks")
async def show_tasks(visit: Visit) -> View:
    query = visit.query(TasksQuery)
    page, catalogs = await visit.read(task_search.search_tasks, query), await visit.catalogs()
    values = {
        "query": query,
        "page": page,
        "groups": get_args(TaskGroup),
        "states": get_args(TaskStatus),
        "apps": sorted(catalogs),
        "may_create_in": [
            app
            for app in sorted(catalogs)
            if app != SYSTEM and query.app in (None, app) and visit.may(tasks.create_task)
        ],
        "run_buttons": lambda task: run_buttons(visit, task, catalogs[task.app]),
    }
    return View("tasks.html", "Tasks", values)


@screens.add("/apps/{app}/tasks/{name}", "tasks")
async def show_task(visit: Visit) -> View:
    task, page = await visit.read(tasks.get_task), visit.query(_Runs)
    since = datetime.now(UTC) - timedelta(days=30)
    runs = JobQuery(app=task.app, task=task.name, system=True, since=since, **structs.asdict(page))
    values = {
        "task": task,
        "runs": await visit.read(jobs.list_summaries, runs),
        "run_buttons": run_buttons(visit, task, await catalog_of(visit)),
        "buttons": switch_button(visit, task) + delete_task_button(visit, task),
        "may_edit": task.creator and visit.may(tasks.change_task),
    }
    return View("task.html", task.title, values)


@screens.add("/apps/{app}/new-task", "tasks", live=False)
async def show_new_task(visit: Visit) -> View:
    ROUTE_OF[tasks.create_task].check_role(visit.caller)
    catalog = await catalog_of(visit)
    then = f"/apps/{catalog.app}/tasks/{{name}}"
    [save] = button(visit, tasks.create_task, "Create task", "Created the task", then=then)
    return View("task_form.html", "New task", _form(visit, catalog, None) | {"save": save})


@screens.add("/apps/{app}/tasks/{name}/edit", "tasks", live=False)
async def show_task_form(visit: Visit) -> View:
    ROUTE_OF[tasks.change_task].check_role(visit.caller)
    task = await visit.read(tasks.get_task)
    if not task.creator:
        raise Conflict(f"task {task.name} comes from code: change it there, or override its settings")
    then = f"/apps/{task.app}/tasks/{task.name}"
    [save] = button(visit, tasks.change_task, "Save", "Saved the task", revision=task.revision, then=then)
    values = _form(visit, await catalog_of(visit), task) | {"save": save}
    return View("task_form.html", f"Edit {task.title}", values)


def _form(visit: Visit, catalog: Catalog, task: TaskView | None) -> dict[str, object]:
    types = [
        name
        for name, defined in sorted(catalog.types.items())
        if visit.caller.sees(defined) and not catalog.task_from_code(name)
    ]
    return {"app": catalog.app, "task": task, "types": types, "groups": get_args(TaskGroup)}
