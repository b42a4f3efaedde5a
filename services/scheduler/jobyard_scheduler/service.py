"""Puts a scheduler together."""

import asyncio
import secrets
from collections.abc import Iterable
from datetime import timedelta
from functools import partial

from jobyard.bus import Bus
from jobyard.messages.settings import SYSTEM
from jobyard_scheduler.builtin.chores import Chores
from jobyard_scheduler.builtin.server import BuiltInServer
from jobyard_scheduler.desk import Desk
from jobyard_scheduler.desks import Desks
from jobyard_scheduler.duties.housekeeping import keep_house
from jobyard_scheduler.duties.inbox_poll import poll_inbox
from jobyard_scheduler.duties.lost_servers import Watch
from jobyard_scheduler.events import start_event_loops
from jobyard_scheduler.mail.sending import send_mail
from jobyard_scheduler.mail.settings import MailSettings
from jobyard_scheduler.reception import Reception
from jobyard_server.catalog.system_app import SEND_MAIL
from jobyard_server.runtime.storing import StoringService


class Scheduler(StoringService):
    name = "scheduler"

    def __init__(
        self, database_url: str, nats_url: str, lease: timedelta, mail: MailSettings | None = None
    ) -> None:
        super().__init__(database_url, nats_url)
        self._lease, self._mail = lease, mail
        self._desks: Iterable[Desk] = ()

    def unready(self) -> str | None:
        """No traffic depends on this, but a rollout does: a version that cannot work must not go on."""
        stuck = ", ".join(desk.app for desk in self._desks if desk.is_stuck)
        return super().unready() or (f"a turn of {stuck} to succeed: see the log" if stuck else None)

    async def work(self, bus: Bus, tasks: asyncio.TaskGroup) -> None:
        database, scheduler_id, has_events = self.database, secrets.token_hex(6), asyncio.Event()

        def open_desk(app: str) -> Desk:
            desk = Desk(app, scheduler_id, database, bus, self._lease, has_events)
            tasks.create_task(desk.run())
            if app == SYSTEM:
                chores = Chores(database, bus).by_name() | {SEND_MAIL: partial(send_mail, self._mail)}
                tasks.create_task(BuiltInServer(bus, chores, desk.has_due_jobs).run())
            return desk

        self._desks = desks = Desks(database, open_desk)
        watch = Watch(database, bus, desks, self._lease)
        tasks.create_task(watch.run())
        tasks.create_task(poll_inbox(database, desks.wake))
        tasks.create_task(keep_house(database))
        start_event_loops(database, bus, has_events, tasks)
        await Reception(scheduler_id, database, bus, desks, watch, can_mail=bool(self._mail)).open(tasks)
