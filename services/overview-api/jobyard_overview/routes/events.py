"""Events as they happen, for whoever cannot reach NATS."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from aiohttp import web

from jobyard.errors import Invalid, Malformed, NotFound, Refused
from jobyard.loops import wait_for
from jobyard.messages.api import EventQuery
from jobyard.messages.codec import decode
from jobyard.messages.events import Event
from jobyard.names import unknown
from jobyard.subscription.terms import Filter
from jobyard_overview.access import ANYONE, Caller
from jobyard_overview.calls import Call, Routes
from jobyard_overview.events.reading import Piece, read, surviving
from jobyard_overview.streams import CHECK_SECONDS, streaming
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.event_log import log_end
from jobyard_server.reading.job_views import visible_among

routes = Routes()


_MOST_AT_ONCE = 1_000
_EXPIRED = b"event: expired\ndata: {}\n"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class _Cursor(NamedTuple):
    """A position, and when the log had it. Together they are a message's id."""

    position: int
    as_of: datetime | None

    def id_line(self) -> bytes:
        time = b"-%d" % ((self.as_of - _EPOCH) // _MICROSECOND) if self.as_of else b""
        return b"id: %d%b\n" % (self.position, time)


@routes.add("GET", "/events", ANYONE)
async def stream_events(call: Call, query: EventQuery) -> web.StreamResponse:
    """Server-sent events, each with a CloudEvent as its data. It starts now, or after `Last-Event-ID`.

    The event `expired` says that some were deleted for their age before they were read. The stream ends on
    any trouble, and when its reader stalls: connect again with the last id.
    """
    wanted = await _checked(call, query)
    cursor, is_unknown = await _start(call, _last_event_id(call))
    async with streaming(call) as stream:
        # An id by itself lets a reader resume that has yet to see an event.
        await stream.send(b"retry: 1000\n%b%b\n" % (_EXPIRED if is_unknown else b"", cursor.id_line()))
        with suppress(Refused):
            while await stream.is_open():
                news, before = call.backend.news.about(wanted.app), cursor.position
                piece, cursor = await _read(call, wanted, cursor)
                if piece.expired:
                    await stream.send(b"%b%b\n" % (_EXPIRED, cursor.id_line()))
                elif piece.events and (frames := await _frames(call, piece, cursor, query.tenant)):
                    await stream.send(frames)
                elif cursor.position == before:
                    await wait_for(news, CHECK_SECONDS)
                # So that a reader of rare events resumes from here, and not from its last one.
                stream.heartbeat = b":\n%b\n" % cursor.id_line()
    return stream.response


async def _start(call: Call, given: _Cursor | None) -> tuple[_Cursor, bool]:
    """Where to begin, and whether that is the log's start because the given position means nothing here."""
    async with call.backend.database.connection() as connection:
        end = await log_end(connection)
    if given and not given.as_of and given.position > end.last_position:
        return _Cursor(end.expired, end.now), True
    return given or _Cursor(end.last_position, end.now), False


async def _read(call: Call, wanted: Filter, cursor: _Cursor) -> tuple[Piece, _Cursor]:
    async with call.backend.event_readers, call.backend.database.connection() as connection:
        end = await log_end(connection)
        after = await surviving(connection, cursor.position, cursor.as_of or end.now)
        piece = await read(connection, end, wanted, after, _MOST_AT_ONCE)
    return piece, _Cursor(piece.through, end.now)


async def _checked(call: Call, query: EventQuery) -> Filter:
    if query.app and not call.caller.sees_app(query.app):
        raise NotFound(unknown("app", query.app, await call.catalogs()))
    try:
        return Filter.checked(query.app, query.type, query.event.split(",") if query.event else None)
    except Invalid as error:
        raise Malformed(str(error)) from None


def _last_event_id(call: Call) -> _Cursor | None:
    """An event's `position` will do too."""
    if not (given := call.request.headers.get("Last-Event-ID", "").strip()):
        return None
    if not (parts := re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,17}))?", given)):
        raise Malformed("Last-Event-ID: give the id of the last event that this route sent")
    return _Cursor(int(parts[1]), _EPOCH + int(parts[2]) * _MICROSECOND if parts[2] else None)


async def _frames(call: Call, piece: Piece, cursor: _Cursor, tenant: str | None) -> bytes:
    catalogs, events = await call.catalogs(), {}
    for position, body in piece.events.items():
        event = decode(body, Event)
        app, kind = event.source.rpartition("/")[2], event.type.split(".")[1]
        if tenant in (None, event.data.get("tenant")) and app in catalogs:
            events[position] = (app, kind, event.data)
    own = await _own_jobs(call, [data.get("id") for _, kind, data in events.values() if kind == "job"])
    return b"".join(
        b"%bdata: %b\n\n" % (_Cursor(position, cursor.as_of).id_line(), piece.events[position])
        for position, (app, kind, data) in events.items()
        if _may_see(call.caller, catalogs[app], kind, data, own)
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
