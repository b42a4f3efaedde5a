"""Makes, changes and deletes the tasks that do not come from code."""

from typing import Any

from jobyard import layers
from jobyard.errors import Conflict, Invalid, NotFound
from jobyard.messages.changes import DeleteTask, SaveTask
from jobyard.messages.jobs import NewJob
from jobyard.messages.settings import SYSTEM, TaskSettings
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Task
from jobyard_server.database.statements import Statements
from jobyard_settings.overrides import merged
from jobyard_settings.references import check_references
from jobyard_settings.saving import Save, check_revision

sql = Statements(__file__)


async def save_task(save: Save, request: SaveTask) -> None:
    catalog, name = save.catalog, request.name
    old = _made_through_the_api(catalog, name, request.task_id, request.revision) if request.task_id else None
    if not old and name in catalog.tasks:
        raise Conflict(f'name: app {catalog.app} has a task named "{name}" already')
    of_type = catalog.type(request.type).given
    if catalog.app == SYSTEM or catalog.task_from_code(request.type):
        raise Invalid(
            f"type: {request.type} is a task from code, which has one run at a time: change its settings"
        )
    NewJob(app=catalog.app, type=request.type, args=request.args).check_args()
    defaults = merged(old.defaults if old else {}, request.settings, TaskSettings)
    settings = layers.task_settings(name, of_type, defaults, old.overrides if old else {}, from_code=False)
    check_references(catalog, {("task", name): settings})
    facts = {"type": request.type, "tenant": request.tenant, "content": request.content}
    await (sql.change if old else sql.create).rows(
        save.connection,
        **facts,
        app=catalog.app,
        name=name,
        args=bytes(request.args),
        defaults=defaults,
        creator=request.by,
        revision=save.revision,
    )
    after = facts | defaults | ({"args_changed": True} if old and old.args != bytes(request.args) else {})
    # The record of a move tells of two tenants, and so belongs to neither.
    tenant = None if old and old.tenant != request.tenant else request.tenant
    save.record("change_task" if old else "create_task", "task", name, old and _facts(old), after, tenant)


async def delete_task(save: Save, request: DeleteTask) -> None:
    catalog = save.catalog
    task = _made_through_the_api(catalog, request.name, request.task_id, request.revision)
    if any(catalog.after_of(name) == task.name for name in catalog.followers.get(task.name, ())):
        raise Conflict(f"another task runs after {task.name}: change or delete that one first")
    await save.delete("task", task.name)
    save.record("delete_task", "task", task.name, _facts(task), None, task.tenant)


def _made_through_the_api(catalog: Catalog, name: str, task_id: int, revision: int | None) -> Task:
    task = catalog.tasks.get(name)
    if not task or task.id != task_id:
        raise NotFound(f'there is no task "{name}"')
    if not task.creator:
        raise Conflict(f"task {name} comes from code: change it there, or override its settings")
    check_revision(task, revision)
    return task


def _facts(task: Task) -> dict[str, Any]:
    return {"type": task.type, "tenant": task.tenant, "content": task.content} | task.defaults
