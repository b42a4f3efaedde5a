"""Answers named subscribers: stores what they acknowledge, and hands out the next events."""

import asyncio
from weakref import WeakValueDictionary

from asyncpg import Connection
from msgspec import Raw, to_builtins
from nats.aio.msg import Msg

from jobyard.errors import Unavailable
from jobyard.loops import wait_for
from jobyard.messages import subjects
from jobyard.messages.codec import convert, decode
from jobyard.messages.subscribers import Fetch, Fetched, Range
from jobyard.names import check_name, quoted
from jobyard.subscription.terms import Filter
from jobyard_overview.calls import Backend
from jobyard_overview.events.old_places import old_place
from jobyard_overview.events.progress import Hold, Patience, Progress
from jobyard_overview.events.reading import read, surviving
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.pool import Lock
from jobyard_server.database.statements import Statements
from jobyard_server.event_log import LogEnd, log_end
from jobyard_server.runtime.replicas import Replicas
from jobyard_server.runtime.requests import answering

sql = Statements(__file__)

_WAIT_SECONDS = 1.0
_MOST_REQUESTS = 5_000
_STANDS_BY = (
    "it stands by, because a later subscriber of this name has another app, type or events."
    " Unless that is a newer version of this program, give each a name of its own"
)


class Subscribers:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._in_order: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """One request of a name at a time, so that no name takes the others' connections."""
        self._requests = 0

    async def listen(self, tasks: asyncio.TaskGroup) -> None:
        bus = self._backend.bus
        answer = answering(bus, self._fetch)

        async def answer_meanwhile(message: Msg) -> None:
            tasks.create_task(answer(message))

        listeners = {subjects.subscriber("*", app): answer_meanwhile for app in ("*", None)}
        await Replicas(bus, "overview-api", listeners, tasks).join()

    async def _fetch(self, name: str, message: Msg) -> Fetched:
        fetch, app = decode(message.data, Fetch), subjects.subscribed_app(message.subject)
        check_name("subscriber", name)
        if self._requests >= _MOST_REQUESTS:
            raise Unavailable("it has too many requests waiting")
        self._requests += 1
        try:
            return await self._answer(name, Filter.checked(app, fetch.type, fetch.events), fetch)
        finally:
            self._requests -= 1

    async def _answer(self, name: str, wanted: Filter, fetch: Fetch) -> Fetched:
        """With nothing to hand out, it waits for news. It takes none itself, as the reader may have left."""
        news, bus = self._backend.news.about(wanted.app), self._backend.bus
        async with (
            self._in_order.setdefault(name, asyncio.Lock()),
            self._backend.event_readers,
            self._backend.database.locked(Lock.SUBSCRIBER, name) as connection,
        ):
            end, row = await log_end(connection), await sql.progress.row(connection, name=name)
            if stored := row and row["progress"]:
                progress = convert(stored, Progress)
            else:
                position = await self._first_position(name, fetch, end, is_new=not row)
                progress = Progress(position=position, filter=wanted, chosen_at=fetch.joined_at or end.now)
            before = stored and to_builtins(progress)
            fetched, seconds = await _serve(connection, end, progress, wanted, fetch)
            if to_builtins(progress) != before:
                await sql.store.rows(connection, name=name, progress=progress)
            if not fetch.joined_at:
                fetched.warning = _unknown_name(wanted, await self._backend.catalogs.current(connection))
        if not (fetch.most or fetch.keep):
            # It is leaving, so the others of its name should ask again.
            await bus.publish(subjects.logged(wanted.app or "system"))
        await wait_for(news, seconds)
        return fetched

    async def _first_position(self, name: str, fetch: Fetch, end: LogEnd, *, is_new: bool) -> int:
        may_be_old = is_new and end.old_stream_end
        position = await old_place(self._backend.bus, name, end.old_stream_end) if may_be_old else None
        if position is not None:
            return min(position, end.last_position)
        return end.last_position if fetch.start == "now" else end.expired


def _unknown_name(wanted: Filter, catalogs: dict[str, Catalog]) -> str | None:
    """It is no error, because a subscriber may start before the app that it listens to."""
    searched = [catalog for app, catalog in catalogs.items() if wanted.app in (None, app)]
    if wanted.app and not searched:
        return f"there is no app {quoted(wanted.app)} yet: check the spelling"
    if wanted.type and not any(wanted.type in each.types or wanted.type in each.tasks for each in searched):
        return f"there is no job type or task {quoted(wanted.type)} yet: check the spelling"
    return None


async def _serve(
    connection: Connection, end: LogEnd, progress: Progress, wanted: Filter, fetch: Fetch
) -> tuple[Fetched, float]:
    """Changes the progress. Returns the answer, and how long to wait for news before it is sent."""
    now, fetched = end.now, Fetched(joined_at=fetch.joined_at or end.now)
    if done := fetch.done:
        progress.acknowledge(done.after, await surviving(connection, done.through, done.as_of))
    if fetch.keep or fetch.most:
        progress.offer_filter(wanted, fetched.joined_at, now)
    if fetch.keep:
        progress.keep(fetch.reader, now)
        return fetched, 0
    progress.give_back(fetch.reader, fetch.sequence, now)
    if not fetch.most or fetch.reader in progress.holds:
        return fetched, 0
    left = [(hold.patience.until - now).total_seconds() for hold in progress.holds.values()]
    wait = min([_WAIT_SECONDS, *left])
    if progress.filter != wanted:
        fetched.warning = _STANDS_BY
        return fetched, wait
    if len(progress.holds) >= fetch.window:
        return fetched, wait
    after, until = progress.first_free()
    piece = await read(connection, end, wanted, after, fetch.most, until)
    if not (piece.events or piece.expired):
        progress.acknowledge(after, piece.through)
        return fetched, 0 if after < piece.through < end.last_position else wait
    progress.holds[fetch.reader] = Hold(after, piece.through, Patience.begun(now), fetch.sequence)
    fetched.held = Range(after=after, through=piece.through, as_of=now)
    fetched.events, fetched.expired = list(map(Raw, piece.events.values())), piece.expired
    return fetched, 0
