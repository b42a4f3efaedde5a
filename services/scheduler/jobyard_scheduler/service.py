"""Puts a scheduler together."""

import asyncio
import secrets
from datetime import timedelta
from functools import partial

from jobyard.bus import Bus
from jobyard.messages.settings import SYSTEM
from jobyard_scheduler.dispatch.offers import concerns
from jobyard_scheduler.dispatch.watch import Watch
from jobyard_scheduler.engine.app_loop import AppLoop
from jobyard_scheduler.engine.ownership import Ownership
from jobyard_scheduler.engine.pending import RollCall
from jobyard_scheduler.engine.reception import Reception
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.events import start_event_loops
from jobyard_scheduler.flows.circles import CircleSearch
from jobyard_scheduler.jobs.inbox_poll import poll_inbox
from jobyard_scheduler.mail.sending import send_mail
from jobyard_scheduler.mail.settings import MailSettings
from jobyard_scheduler.maintenance.chores import Chores
from jobyard_scheduler.maintenance.housekeeping import keep_house
from jobyard_scheduler.maintenance.server import BuiltInServer
from jobyard_server.catalog.system_app import SEND_MAIL
from jobyard_server.runtime.loops import repeat
from jobyard_server.runtime.storing import StoringService


class Scheduler(StoringService):
    name = "scheduler"

    def __init__(
        self, database_url: str, nats_url: str, lease: timedelta, mail: MailSettings | None = None
    ) -> None:
        super().__init__(database_url, nats_url, by_index=True)
        self._lease, self._mail = lease, mail
        self.ownership: Ownership | None = None
        self.has_events, self._has_system_jobs = asyncio.Event(), asyncio.Event()
        self._has_settled = False

    def unready(self) -> str | None:
        """No traffic depends on this, but a rollout does: a version that cannot work must not go on."""
        if (missing := super().unready()) or not self.ownership:
            return missing
        self._has_settled = self._has_settled or self.ownership.is_settled
        if stuck := ", ".join(app for app, loop in self.ownership.loops.items() if loop.is_stuck):
            return f"a turn of {stuck} to succeed: see the log"
        return None if self._has_settled else "each app to have an owner"

    async def drain(self) -> None:
        if self.ownership:
            await self.ownership.leave()

    async def work(self, bus: Bus, tasks: asyncio.TaskGroup) -> None:
        database, scheduler_id = self.database, secrets.token_hex(6)

        def new_loop(app: str) -> AppLoop:
            return AppLoop(app, scheduler_id, database, bus, self._lease, self._after_turn)

        self.ownership = ownership = Ownership(scheduler_id, database, bus, new_loop, tasks)
        watch = Watch(database, bus, self._lease, self._after_roll_call)
        chores = Chores(database, bus).by_name() | {SEND_MAIL: partial(send_mail, self._mail)}
        tasks.create_task(BuiltInServer(bus, chores, self._has_system_jobs).run())
        tasks.create_task(watch.run())
        tasks.create_task(poll_inbox(database, ownership.wake))
        tasks.create_task(keep_house(database))
        search = CircleSearch(database, bus)
        tasks.create_task(repeat("looking for circles", lambda: search.take_round(ownership.loops), 2))
        start_event_loops(database, bus, self.has_events, tasks)
        await Reception(scheduler_id, database, bus, ownership, watch, can_mail=bool(self._mail)).open(tasks)
        tasks.create_task(ownership.run())

    def _after_turn(self, turn: Turn) -> None:
        if turn.events:
            self.has_events.set()
        if turn.app == SYSTEM and turn.state.ready.may_have_due_jobs:
            self._has_system_jobs.set()

    def _after_roll_call(self, roll: RollCall) -> None:
        for loop in self.ownership.loops.values() if self.ownership else ():
            if loop.state and concerns(roll, loop.state):
                loop.pending.roll_call = roll
                loop.wake.set()
