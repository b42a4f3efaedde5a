"""Queues, shared limits, and pausing queues and types."""

from typing import Literal

from jobyard.messages import subjects
from jobyard.messages.api import Page, Paging
from jobyard.messages.changes import CreateQueue, DeleteQueue, SetPause
from jobyard.messages.definitions import (
    Definition,
    NewQueue,
    PauseBody,
    QueueView,
    TypeView,
)
from jobyard_overview.access import ANYONE, OPERATORS
from jobyard_overview.calls import Call, Routes, given_fields
from jobyard_overview.definitions import D, find, page_of, show

routes = Routes()


@routes.add("GET", "/apps/{app}/queues", ANYONE)
async def list_queues(call: Call, query: Paging) -> Page[QueueView]:
    return await page_of(call, "queue", query)


@routes.add("GET", "/apps/{app}/queues/{name}", ANYONE)
async def get_queue(call: Call) -> QueueView:
    return await show(call, "queue", QueueView)


@routes.add("POST", "/apps/{app}/queues", OPERATORS, 201)
async def create_queue(call: Call, body: NewQueue) -> QueueView:
    catalog, app = await find(call, "app")
    call.caller.check_may_change(app)
    settings = {field: value for field, value in given_fields(body).items() if field != "name"}
    await call.ask(
        subjects.settings(catalog.app, "create_queue"),
        CreateQueue(**call.edit, name=body.name, settings=settings),
        bool,
    )
    return await show(call, "queue", QueueView, body.name)


@routes.add("DELETE", "/apps/{app}/queues/{name}", OPERATORS, 204)
async def delete_queue(call: Call) -> None:
    """Only when no code declares it, no job type names it and it holds no jobs."""
    catalog, queue = await find(call, "queue")
    call.caller.check_may_change(queue)
    await call.ask(
        subjects.settings(catalog.app, "delete_queue"), DeleteQueue(**call.edit, name=queue.name), bool
    )


@routes.add("POST", "/apps/{app}/queues/{name}/pause", OPERATORS)
async def pause_queue(call: Call, body: PauseBody) -> QueueView:
    """Its jobs are still accepted, and wait."""
    return await _set_pause(call, "queue", QueueView, body)


@routes.add("POST", "/apps/{app}/queues/{name}/resume", OPERATORS)
async def resume_queue(call: Call) -> QueueView:
    return await _set_pause(call, "queue", QueueView, None)


@routes.add("POST", "/apps/{app}/types/{name}/pause", OPERATORS)
async def pause_type(call: Call, body: PauseBody) -> TypeView:
    """Its jobs are still accepted, and wait."""
    return await _set_pause(call, "type", TypeView, body)


@routes.add("POST", "/apps/{app}/types/{name}/resume", OPERATORS)
async def resume_type(call: Call) -> TypeView:
    return await _set_pause(call, "type", TypeView, None)


@routes.add("GET", "/apps/{app}/limits", ANYONE)
async def list_limits(call: Call, query: Paging) -> Page[Definition]:
    return await page_of(call, "limit", query)


@routes.add("GET", "/apps/{app}/limits/{name}", ANYONE)
async def get_limit(call: Call) -> Definition:
    return await show(call, "limit", Definition)


async def _set_pause(call: Call, kind: Literal["type", "queue"], shape: type[D], body: PauseBody | None) -> D:
    """With no body, it resumes."""
    catalog, defined = await find(call, kind)
    call.caller.check_may_change(defined)
    span, note = (body.span, body.note) if body else (None, None)
    request = SetPause(
        **call.edit,
        kind=kind,
        name=defined.name,
        paused=body is not None,
        span=span,
        note=note,
        revision=call.revision,
    )
    await call.ask(subjects.settings(catalog.app, "set_pause"), request, bool)
    return await show(call, kind, shape)
