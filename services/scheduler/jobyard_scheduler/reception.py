"""Checks the messages that reach a scheduler, and passes them to the app's desk."""

from typing import cast

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.errors import Invalid, Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.commands import AnyCommand
from jobyard.messages.jobs import Enqueue, Lookup, Standings, naming_entry
from jobyard.messages.leases import Offer
from jobyard.names import quoted
from jobyard.service.database import Database
from jobyard.service.requests import answering
from jobyard_scheduler.agenda import Request
from jobyard_scheduler.desks import Desks
from jobyard_scheduler.duties.lost_servers import Watch
from jobyard_scheduler.rules.recovery import Undelivered
from jobyard_scheduler.store.standings import standings

_MOST_WAITING_REQUESTS = 20_000
_MOST_WAITING_JOBS = 100_000


class Reception:
    def __init__(self, scheduler_id: str, database: Database, bus: Bus, desks: Desks, watch: Watch) -> None:
        self._id, self._database, self._bus, self._desks, self._watch = (
            scheduler_id,
            database,
            bus,
            desks,
            watch,
        )

    async def open(self) -> None:
        bus = self._bus
        for subject, handle in (
            (subjects.scheduler("*", "enqueue"), self._enqueue),
            (subjects.scheduler("*", "command"), self._command),
            (subjects.scheduler("*", "lookup"), self._lookup),
            (subjects.scheduler("*", "offer"), self._offer),
        ):
            await bus.listen(subject, answering(bus, handle), queue="schedulers")
        await bus.listen(subjects.wake("*"), self._wake)
        await bus.listen(subjects.undelivered(self._id, "*", "*", "*"), self._undelivered)

    async def _enqueue(self, app: str, message: Msg) -> None:
        request = decode(message.data, Enqueue, "option")
        for index, job in enumerate(request.jobs):
            with naming_entry(index, len(request.jobs)):
                if job.app != app:
                    raise Invalid(f"app: {quoted(job.app)} is not the app that the subject names")
                job.check_args()
        desk = await self._desks.of(app)
        waiting = desk.agenda.enqueues
        # A batch counts as if all that wait were as large, which bounds their memory without a tally.
        if len(waiting) * max(len(request.jobs), len(message.data) // 1024, 5) > _MOST_WAITING_JOBS:
            raise Unavailable("it has too many requests waiting")
        waiting.append(Request(request, message.reply, len(message.data), len(request.jobs)))
        desk.wake.set()

    async def _command(self, app: str, message: Msg) -> None:
        command = decode(message.data, cast(type[AnyCommand], AnyCommand))
        desk = await self._desks.of(app)
        if len(desk.agenda.commands) > _MOST_WAITING_REQUESTS:
            raise Unavailable("it has too many requests waiting")
        desk.agenda.commands.append(Request(command, message.reply, len(message.data), jobs=50))
        desk.wake.set()

    async def _lookup(self, app: str, message: Msg) -> Standings:
        ids = decode(message.data, Lookup).ids
        async with self._database.connection() as connection:
            return await standings(connection, app, ids)

    async def _offer(self, app: str, message: Msg) -> None:
        offer = decode(message.data, Offer)
        desk = await self._desks.of(app)
        self._watch.hear(app, offer.server)
        desk.agenda.add_offer(Request(offer, message.reply, len(message.data), len(offer.outcomes)))
        desk.wake.set()

    async def _wake(self, message: Msg) -> None:
        if message.data != self._id.encode():
            self._desks.wake(subjects.app_of(message.subject))

    async def _undelivered(self, message: Msg) -> None:
        *_, app, server_id, sequence = message.subject.split(".")
        if message.headers and message.headers.get("Status") == "503":
            desk = await self._desks.of(app)
            desk.agenda.undelivered.append(Undelivered(server_id, int(sequence)))
            desk.wake.set()
