"""Events as they happen, for whoever cannot reach NATS."""

import re
from contextlib import suppress
from typing import Any

from aiohttp import web
from nats.aio.msg import Msg

from jobyard.errors import Invalid, Malformed, NotFound, Refused
from jobyard.messages.api import EventQuery
from jobyard.messages.codec import decode, encode
from jobyard.messages.events import Event
from jobyard.names import unknown
from jobyard.service.catalog import Catalog
from jobyard.subscription.terms import Filter
from jobyard_overview.access import ANYONE, Caller
from jobyard_overview.calls import Call, Routes
from jobyard_overview.event_reader import EventReader
from jobyard_overview.job_views import visible_among
from jobyard_overview.streams import CHECK_SECONDS, streaming

routes = Routes()


@routes.add("GET", "/events", ANYONE)
async def stream_events(call: Call, query: EventQuery) -> web.StreamResponse:
    """Server-sent events, each with a CloudEvent as its data. It starts now, or after `Last-Event-ID`.

    The event `expired` says that some were dropped before they were read. The stream ends on any trouble, and
    when its reader stalls: connect again with the last id.
    """
    wanted, after = await _checked(call, query), _last_event_id(call)
    reader = EventReader(call.backend.bus)
    await reader.open(wanted.subject, after)
    try:
        async with streaming(call) as stream:
            expired = b"event: expired\ndata: {}\n" if reader.has_missed else b""
            # An id by itself lets a reader resume that has yet to see an event.
            await stream.send(b"retry: 1000\n%bid: %d\n\n" % (expired, reader.position))
            with suppress(Refused):
                while await stream.is_open():
                    read = await reader.read(CHECK_SECONDS)
                    messages = [each for each in read if wanted.admits(each.subject)]
                    if messages and (frames := await _frames(call, messages, query.tenant)):
                        await stream.send(frames)
    finally:
        await reader.close()
    return stream.response


async def _checked(call: Call, query: EventQuery) -> Filter:
    if query.app and not call.caller.sees_app(query.app):
        raise NotFound(unknown("app", query.app, await call.catalogs()))
    try:
        return Filter.checked(query.app, query.type, query.event.split(",") if query.event else None)
    except Invalid as error:
        raise Malformed(str(error)) from None


def _last_event_id(call: Call) -> int | None:
    given = call.request.headers.get("Last-Event-ID", "").strip()
    if not re.fullmatch(r"[0-9]{0,18}", given):
        raise Malformed("Last-Event-ID: give the id of the last event that this route sent")
    return int(given) if given else None


async def _frames(call: Call, messages: list[Msg], tenant: str | None) -> bytes:
    catalogs, events = await call.catalogs(), {}
    for message in messages:
        app, kind = message.subject.split(".")[2:4]
        with suppress(Invalid):
            event = decode(message.data, Event)
            if tenant in (None, event.data.get("tenant")) and app in catalogs:
                events[message.metadata.sequence.stream] = (app, kind, event)
    own = await _own_jobs(call, [event.data.get("id") for _, kind, event in events.values() if kind == "job"])
    return b"".join(
        b"id: %d\ndata: %b\n\n" % (sequence, encode(event))
        for sequence, (app, kind, event) in events.items()
        if _may_see(call.caller, catalogs[app], kind, event.data, own)
    )


async def _own_jobs(call: Call, ids: list[Any]) -> set[int] | None:
    """Only for a user, who sees no others. An event does not say who started its job."""
    if call.caller.token.role != "user":
        return None
    async with call.backend.database.snapshot() as connection:
        return set(await visible_among(connection, call.caller, ids))


def _may_see(caller: Caller, catalog: Catalog, kind: str, data: dict[str, Any], own: set[int] | None) -> bool:
    """By what held at the event: since then, a name may have passed to another task, or a task moved."""
    tenants = caller.token.tenants
    if tenants is not None and data.get("tenant") not in tenants:
        return False
    if caller.is_admin or kind == "settings":
        return caller.is_admin
    if kind == "task":
        task = catalog.tasks.get(data["name"])
        return task is not None and task.id == data.get("task_id") and caller.sees(task)
    if own is not None:
        return kind == "job" and data["id"] in own
    return not data.get("system")
