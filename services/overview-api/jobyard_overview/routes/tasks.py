"""Tasks: reading them, making them, running them now."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Raw

from jobyard.cron import Cron
from jobyard.errors import Conflict, Forbidden, Invalid, Malformed, NotFound, Outdated
from jobyard.messages import subjects
from jobyard.messages.api import Job, Page, Paging
from jobyard.messages.changes import DeleteTask, SaveTask
from jobyard.messages.commands import ResumeTask, RunTask
from jobyard.messages.definitions import NewTask, Preview, PreviewQuery, TaskChange, TaskView
from jobyard.messages.fields import check_time
from jobyard.messages.jobs import Accepted, NewJob
from jobyard_overview.access import ANYONE, WRITERS
from jobyard_overview.calls import Call, Routes, given_fields
from jobyard_overview.definitions import (
    catalog_of,
    check_after_is_visible,
    check_queue_of_task,
    find,
    page_of,
    show,
    show_after_change,
)
from jobyard_overview.routes.enqueue import check_job
from jobyard_overview.routes.jobs import find_job
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Task

routes = Routes()

_OF_THE_JOB = ("type", "args", "tenant", "content")
# A user cannot set these on a job either: they are the type's own safeguards.
_NOT_FOR_USERS = ("slots", "cancelable", "on_lost", "retention")


@routes.add("GET", "/apps/{app}/tasks", ANYONE)
async def list_tasks(call: Call, query: Paging) -> Page[TaskView]:
    return await page_of(call, "task", query)


@routes.add("GET", "/apps/{app}/tasks/{name}", ANYONE)
async def get_task(call: Call) -> TaskView:
    """Its runs are at `GET /jobs?app=&task=`."""
    return await show(call, "task", TaskView)


@routes.add("POST", "/apps/{app}/tasks", WRITERS, 201)
async def create_task(call: Call, body: NewTask) -> TaskView:
    """The settings given here are its defaults, which admins can override."""
    return await _save(call, await catalog_of(call), body.name, body, None)


@routes.add("PATCH", "/apps/{app}/tasks/{name}", WRITERS)
async def change_task(call: Call, body: TaskChange) -> TaskView:
    """For a task that was made through the API. Null clears a setting."""
    while True:
        catalog, task = await _find(call)
        try:
            return await _save(call, catalog, task.name, body, task)
        except Outdated:
            # What the body leaves out is sent as it was read, so after another save it is read again.
            if call.revision is not None:
                raise


@routes.add("DELETE", "/apps/{app}/tasks/{name}", WRITERS, 204)
async def delete_task(call: Call) -> None:
    """Its jobs stay, without the link to it or its content."""
    catalog, task = await _find(call)
    request = DeleteTask(**call.edit, name=task.name, task_id=task.id, revision=call.revision)
    await call.ask(subjects.settings(catalog.app, "delete_task"), request, bool)


@routes.add("POST", "/apps/{app}/tasks/{name}/run", WRITERS, 201)
async def run_task(call: Call) -> Job:
    """Makes a run now. Answers 200 with the unfinished one, if there is one."""
    accepted = await _command(call, RunTask)
    call.status = 200 if accepted.existing else 201
    try:
        return await find_job(call, accepted.ids[0])
    except NotFound:
        raise Conflict("the task has an unfinished run, which someone else started") from None


@routes.add("POST", "/apps/{app}/tasks/{name}/resume", WRITERS)
async def resume_task(call: Call) -> TaskView:
    """Ends a suspension or an error pause."""
    await _command(call, ResumeTask)
    return await show(call, "task", TaskView)


@routes.add("GET", "/schedules/preview", ANYONE)
async def preview_schedule(call: Call, query: PreviewQuery) -> Preview:
    """The times at which a task with this schedule would be due."""
    try:
        check_time("after", query.after)
        cron, times = Cron(query.cron, query.timezone), [query.after or datetime.now(UTC)]
        for _ in range(query.count):
            times.append(cron.after(times[-1]))
    except Invalid as error:
        raise Malformed(str(error)) from None
    return Preview(times[1:], cron.words)


async def _find(call: Call) -> tuple[Catalog, Task]:
    catalog, task = await find(call, "task")
    assert isinstance(task, Task)
    return catalog, task


async def _command(call: Call, kind: type[RunTask | ResumeTask]) -> Accepted:
    catalog, task = await _find(call)
    if kind is RunTask:
        call.caller.check_may_hold_up(catalog, task.settings.queue, "run a task")
    command = kind(origin=call.caller.origin, key=call.request_key, name=task.name)
    return await call.ask(subjects.scheduler(catalog.app, "command"), command, Accepted)


async def _save(call: Call, catalog: Catalog, name: str, body: TaskChange, old: Task | None) -> TaskView:
    values = given_fields(body)
    kept: dict[str, Any] = (
        {"type": old.type, "args": Raw(old.args), "tenant": old.tenant, "content": old.content} if old else {}
    )
    job = NewJob(
        app=catalog.app, **kept | {field: values.pop(field) for field in _OF_THE_JOB if field in values}
    )
    values.pop("name", None)
    if not old or old.creator:
        check_job(call.caller, catalog, job, as_task=True)
        layers = (old.defaults | values, old.overrides) if old else (values,)
        check_queue_of_task(call.caller, catalog, job.type, *layers)
    if values.get("system") and not call.caller.is_admin:
        raise Invalid("system: only an admin may make a task's runs system jobs")
    if call.caller.token.role == "user" and (
        field := next((each for each in _NOT_FOR_USERS if each in values), None)
    ):
        raise Forbidden(f"{field}: only an operator or an admin may set this on a task")
    await check_after_is_visible(call, values)
    request = SaveTask(
        **{field: getattr(job, field) for field in _OF_THE_JOB},
        **call.edit,
        name=name,
        task_id=old.id if old else None,
        revision=old.revision if old and call.revision is None else call.revision,
        settings=values,
    )
    await call.ask(subjects.settings(catalog.app, "save_task"), request, bool)
    return await show_after_change(call, "task", TaskView, name)
