"""Finds the definitions that a call's path names, within the caller's scope."""

import heapq
import secrets
from contextlib import suppress
from typing import Any, TypeVar

from jobyard.errors import Invalid, NotFound, Unavailable
from jobyard.messages import subjects
from jobyard.messages.api import Page, Paging
from jobyard.messages.codec import encode
from jobyard.messages.commands import Sync
from jobyard.messages.definitions import Definition
from jobyard.messages.jobs import Accepted
from jobyard.messages.settings import Kind
from jobyard.names import unknown
from jobyard_overview.access import Caller
from jobyard_overview.calls import Call
from jobyard_overview.definition_views import views
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined

D = TypeVar("D", bound=Definition)


async def catalog_of(call: Call) -> Catalog:
    catalogs = await call.catalogs()
    if (app := call.path("app")) not in catalogs:
        raise NotFound(unknown("app", app, catalogs))
    return catalogs[app]


async def find(call: Call, kind: Kind, name: str | None = None) -> tuple[Catalog, Defined[Any]]:
    catalog = await catalog_of(call)
    name = name or call.path("app" if kind == "app" else "name")
    defined = catalog.of_kind(kind).get(name)
    if not (defined and call.caller.sees(defined)):
        raise NotFound(
            unknown(
                kind, name, (each.name for each in catalog.of_kind(kind).values() if call.caller.sees(each))
            )
        )
    return catalog, defined


async def show(call: Call, kind: Kind, shape: type[D], name: str | None = None) -> D:
    catalog, defined = await find(call, kind, name)
    async with call.backend.database.connection() as connection:
        [view] = await views(connection, call.caller, catalog, [defined])
    assert isinstance(view, shape)
    call.headers["ETag"] = f'"{view.revision}"'
    return view


async def show_after_change(call: Call, kind: Kind, shape: type[D], name: str | None = None) -> D:
    """A task shows its next run, which a scheduler works out. The change stands even if none answers."""
    if kind == "task":
        sync = encode(Sync(origin=call.caller.origin, key=secrets.token_hex(12)))
        with suppress(Unavailable):
            await call.backend.bus.request(subjects.scheduler(call.path("app"), "command"), sync, Accepted, 1)
    return await show(call, kind, shape, name)


async def page_of(call: Call, kind: Kind, paging: Paging) -> Page[Any]:
    catalog, after = await catalog_of(call), paging.cursor or ""
    visible = (
        each for each in catalog.of_kind(kind).values() if each.name > after and call.caller.sees(each)
    )
    found = heapq.nsmallest(paging.limit + 1, visible, key=lambda each: each.name)
    async with call.backend.database.connection() as connection:
        items = await views(connection, call.caller, catalog, found[: paging.limit])
    return Page(items, items[-1].name if len(found) > paging.limit else None)


async def check_after_is_visible(call: Call, settings: dict[str, Any]) -> None:
    if isinstance(after := settings.get("after"), str) and after:
        try:
            await find(call, "task", after)
        except NotFound as error:
            raise Invalid(f"after: {error}") from None


def check_queue_of_task(caller: Caller, catalog: Catalog, type: str, *layers: dict[str, Any]) -> None:
    """`layers` are the task's defaults and overrides after a save. A task may always be disabled."""
    given = {field: value for layer in layers for field, value in layer.items() if value not in (None, "")}
    queue = given.get("queue", catalog.types[type].settings.queue)
    if isinstance(queue, str) and given.get("enabled") is not False:
        caller.check_may_hold_up(catalog, queue, "have a task that runs")
