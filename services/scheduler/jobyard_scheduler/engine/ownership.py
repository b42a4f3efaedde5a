"""Decides which scheduler owns each app, and runs a loop for each app of its own.

The table `owners` has the last word: a turn of any other scheduler changes nothing. So a wrong guess about
who is alive costs only time. Every scheduler gets every request, and only the app's owner takes it.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from asyncpg import Record
from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.errors import Invalid, Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.presence import Owner
from jobyard.names import unknown
from jobyard_scheduler.engine.app_loop import AppLoop
from jobyard_server.catalog.catalog import HOW_TO_DECLARE
from jobyard_server.database.epoch import EPOCH
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements
from jobyard_server.runtime.loops import repeat
from jobyard_server.runtime.requests import answering

sql = Statements(__file__, epoch=EPOCH)

_ANNOUNCE_SECONDS = 0.25
# From then on the others tell senders to try again, so that none is waiting out a timeout at the takeover.
_LATE_SECONDS = 0.75
SILENT_SECONDS = 2.0


class Ownership:
    def __init__(
        self,
        scheduler_id: str,
        database: Database,
        bus: Bus,
        new_loop: Callable[[str], AppLoop],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._id, self._database, self._bus = scheduler_id, database, bus
        self._new_loop, self._tasks = new_loop, tasks
        self.loops: dict[str, AppLoop] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._versions: dict[str, tuple[datetime, int]] = {}
        """Of every app, as last read."""
        self._heard_at: dict[str, float] = {}
        """By scheduler, its own echo included. One speaks only while it reaches PostgreSQL."""
        self._served_at: dict[str, float] = {}
        """When another scheduler last said that it has each app."""
        self._hearing_since = self._read_at = 0.0
        self._leaving = False
        self._news, self._one_round = asyncio.Event(), asyncio.Lock()

    async def run(self) -> None:
        await self._bus.listen(subjects.owners(), answering(self._bus, self._hear))
        await repeat("following the apps' owners", self._round, _ANNOUNCE_SECONDS, self._news)

    @property
    def is_settled(self) -> bool:
        """Whether it has heard the others, and has either taken each app or seen it served."""
        return self._hears() and all(app in self.loops or app in self._served_at for app in self._versions)

    async def loop_of(self, app: str) -> AppLoop | None:
        """None if another scheduler will answer."""
        if app not in self._versions and app not in self._served_at:
            await self._round()
        if (loop := self.loops.get(app)) and not loop.is_stopping:
            return loop
        if time.monotonic() - self._served_at.get(app, 0) < _LATE_SECONDS:
            return None
        if app not in self._versions:
            raise Invalid(unknown("app", app, self._versions, HOW_TO_DECLARE))
        raise Unavailable(self._database.health.complaint or "the app is moving to another scheduler")

    def wake(self, app: str | None) -> None:
        """With None, all of its apps."""
        for loop in self.loops.values() if app is None else filter(None, [self.loops.get(app)]):
            loop.wake.set()
        if app and app not in self._versions:
            self._news.set()

    async def leave(self) -> None:
        """Ends its turns, and lets the others take its apps at once."""
        self._leaving = True
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(5), self._one_round:
                await self._hand_over(dict.fromkeys(self.loops))

    async def _hear(self, _: str, message: Msg) -> None:
        owner, now = decode(message.data, Owner), time.monotonic()
        if owner.id == self._id:
            if not self._hears():
                self._hearing_since = now
                self._news.set()
        elif owner.has_handed_over or owner.id not in self._heard_at:
            self._news.set()
        self._heard_at[owner.id] = 0 if owner.is_leaving else now
        for app in owner.apps if owner.id != self._id else ():
            self._served_at[app] = now
            # This scheduler cannot read the table. Its refusals would come before the new owner's answers.
            if app in self.loops and now - self._read_at > SILENT_SECONDS:
                self.loops.pop(app).stop()
        for app in owner.has_handed_over:
            self._served_at.pop(app, None)

    def _hears(self) -> bool:
        return time.monotonic() - self._heard_at.get(self._id, -SILENT_SECONDS) < SILENT_SECONDS / 2

    async def _round(self) -> None:
        async with self._one_round:
            if self._leaving:
                return
            async with self._database.connection() as connection:
                rows = await sql.owners.rows(connection)
                if free := [row for row in rows if self._is_free(row["scheduler"])]:
                    apps, silent = [row["app"] for row in free], [row["scheduler"] for row in free]
                    await sql.take.rows(connection, apps=apps, silent=silent, scheduler_id=self._id)
                    rows = await sql.owners.rows(connection)
            self._read_at = time.monotonic()
            self._follow(rows)
            await self._announce()
            await self._spread(Counter(row["scheduler"] for row in rows))

    def _is_free(self, owner: str | None) -> bool:
        """Silence counts only while this scheduler hears itself."""
        if owner == self._id or not self._hears():
            return False
        last_word = max(self._heard_at.get(owner or "", 0), self._hearing_since)
        return owner is None or time.monotonic() - last_word > SILENT_SECONDS

    def _follow(self, rows: list[Record]) -> None:
        versions = {row["app"]: (row["server_epoch"], row["version"]) for row in rows}
        own = {row["app"] for row in rows if row["scheduler"] == self._id}
        for app in [app for app in self.loops if app not in own or self._running[app].done()]:
            self.loops.pop(app).stop()
        for app in own - self.loops.keys():
            loop = self.loops[app] = self._new_loop(app)
            self._running[app] = self._tasks.create_task(loop.run())
        for app, loop in self.loops.items():
            if versions[app] != self._versions.get(app):
                loop.wake.set()
        self._versions = versions
        self._heard_at = {key: at for key, at in self._heard_at.items() if time.monotonic() - at < 60}

    async def _spread(self, counts: Counter[str]) -> None:
        """Gives apps to the scheduler that has fewest, if that has at least two fewer than this one."""
        now = time.monotonic()
        others = [key for key, at in self._heard_at.items() if key != self._id and now - at < _LATE_SECONDS]
        if not others:
            return
        other = min(others, key=counts.__getitem__)
        if (surplus := (len(self.loops) - counts[other]) // 2) > 0:
            await self._hand_over(dict.fromkeys(sorted(self.loops)[-surplus:], other))

    async def _hand_over(self, successors: dict[str, str | None]) -> None:
        for app in successors:
            self.loops.pop(app).stop()
        if successors:
            await asyncio.wait([self._running[app] for app in successors])
        async with self._database.connection() as connection:
            await sql.hand_over.rows(
                connection, apps=list(successors), successors=list(successors.values()), scheduler_id=self._id
            )
        await self._announce(list(successors))

    async def _announce(self, handed_over: list[str] | None = None) -> None:
        owner = Owner(self._id, list(self.loops), handed_over or [], self._leaving)
        await self._bus.publish(subjects.owners(), encode(owner))
