"""Finding tasks across apps."""

import heapq
from itertools import groupby

from jobyard.messages.api import Page
from jobyard.messages.definitions import TasksQuery, TaskView
from jobyard_overview.access import ANYONE
from jobyard_overview.calls import Call, Routes
from jobyard_overview.definition_views import halted_tasks, task_status, views
from jobyard_server.catalog.defined import Task

routes = Routes()


@routes.add("GET", "/tasks", ANYONE)
async def search_tasks(call: Call, query: TasksQuery) -> Page[TaskView]:
    """The tasks of every app, by app and then by name."""
    catalogs, text = await call.catalogs(), (query.q or "").casefold()
    after_app, _, after_name = (query.cursor or "").partition("/")

    def matches(task: Task) -> bool:
        return (
            query.group in (None, task.settings.group)
            and (not query.state or task_status(task, halted.get(task.id)) in query.state)
            and (not text or text in f"{task.name} {task.settings.title} {task.tenant or ''}".casefold())
            and call.caller.sees(task)
        )

    items: list[TaskView] = []
    async with call.backend.database.connection() as connection:
        halted = await halted_tasks(connection)
        candidates = (
            (app, name, task)
            for app, catalog in catalogs.items()
            if query.app in (None, app)
            for name, task in catalog.tasks.items()
            if (app, name) > (after_app, after_name) and matches(task)
        )
        found = heapq.nsmallest(query.limit + 1, candidates)
        for app, of_app in groupby(found[: query.limit], key=lambda each: each[0]):
            items += await views(connection, call.caller, catalogs[app], [task for _, _, task in of_app])
    return Page(items, f"{items[-1].app}/{items[-1].name}" if len(found) > query.limit else None)
