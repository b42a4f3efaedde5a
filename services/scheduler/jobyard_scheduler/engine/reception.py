"""Checks the messages that reach a scheduler, and passes them to the app's loop."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import cast

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.errors import Invalid, Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.commands import Act, ActInBulk, AnyCommand
from jobyard.messages.jobs import Enqueue, in_entry
from jobyard.messages.leases import Advice, Offer, Waits
from jobyard.names import quoted
from jobyard_scheduler.dispatch.watch import Watch
from jobyard_scheduler.engine.app_loop import AppLoop
from jobyard_scheduler.engine.ownership import Ownership
from jobyard_scheduler.engine.pending import Request, Undelivered
from jobyard_scheduler.events.consumer_requests import answering_consumer_requests
from jobyard_scheduler.flows.reads import answer_read
from jobyard_scheduler.jobs.client_reads import ClientReads
from jobyard_scheduler.jobs.clients import client_command, client_origin
from jobyard_scheduler.maintenance.departure import delete_jobs
from jobyard_scheduler.waits.advice import advise
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.database.pool import Database
from jobyard_server.runtime.replicas import Replicas
from jobyard_server.runtime.requests import answering

_MOST_WAITING_REQUESTS = 20_000
_MOST_WAITING_JOBS = 100_000
# A command has statements of its own, where jobs share theirs.
_WEIGHT_OF_A_COMMAND = 50
_DEPENDENCIES_THAT_WEIGH_A_JOB = 10


class Reception:
    def __init__(
        self,
        scheduler_id: str,
        database: Database,
        bus: Bus,
        ownership: Ownership,
        watch: Watch,
        *,
        can_mail: bool,
    ) -> None:
        self._id, self._database, self._bus = scheduler_id, database, bus
        self._ownership, self._watch, self._can_mail = ownership, watch, can_mail
        self._catalogs = Catalogs()

    async def open(self, tasks: asyncio.TaskGroup) -> None:
        bus, reads = self._bus, ClientReads(self._database, self._catalogs)
        for subject, take in (
            (subjects.scheduler("*", "enqueue"), self._enqueue),
            (subjects.scheduler("*", "command"), self._command),
            (subjects.scheduler("*", "offer"), self._offer),
            (subjects.client("*", "enqueue"), partial(self._enqueue, of_client=True)),
            (subjects.client("*", "command"), partial(self._command, of_client=True)),
        ):
            await bus.listen(subject, answering(bus, partial(self._if_owner, take)))
        await bus.listen(subjects.wake("*"), self._wake)
        await bus.listen(subjects.undelivered(self._id, "*", "*", "*"), self._undelivered)
        # These need no turn, so any scheduler can answer.
        listeners = {subjects.consumer("*", ">"): answering_consumer_requests(bus)}
        for subject, handle in (
            (subjects.client("*", "lookup"), reads.statuses),
            (subjects.client("*", "select"), reads.cancelable),
            (subjects.client("*", "retriable"), reads.retriable),
            (subjects.client("*", "job"), reads.job),
            (subjects.client("*", "jobs"), reads.jobs),
            (subjects.client("*", "count"), reads.count),
            (subjects.client("*", "waits"), self._waits),
            (subjects.client("*", "flow"), partial(answer_read, self._database)),
            (subjects.scheduler("*", "delete_jobs"), partial(delete_jobs, self._database)),
        ):
            listeners[subject] = answering(bus, handle)
        await Replicas(bus, "scheduler", listeners, tasks).join()

    async def _if_owner(self, take: Callable[[AppLoop, Msg], None], app: str, message: Msg) -> None:
        if loop := await self._ownership.loop_of(app):
            take(loop, message)
            loop.wake.set()

    def _enqueue(self, loop: AppLoop, message: Msg, of_client: bool = False) -> None:
        request = decode(message.data, Enqueue, "option")
        if of_client:
            request.origin = client_origin(loop.app, request.origin)
        for index, job in enumerate(request.jobs):
            try:
                if job.app != loop.app:
                    raise Invalid(f"app: {quoted(job.app)} is not the app that the subject names")
                job.check_args()
            except Invalid as refusal:
                raise in_entry(refusal, index, len(request.jobs)) from None
        waiting = loop.pending.enqueues
        # A batch counts as if all that wait were as large, which bounds their memory without a tally.
        if len(waiting) * max(len(request.jobs), len(message.data) // 1024, 5) > _MOST_WAITING_JOBS:
            raise Unavailable("it has too many requests waiting")
        dependencies = sum(len(job.depends_on) for job in request.jobs if job.depends_on)
        weight = len(request.jobs) + dependencies // _DEPENDENCIES_THAT_WEIGH_A_JOB
        waiting.append(Request(request, message.reply, len(message.data), weight))

    def _command(self, loop: AppLoop, message: Msg, of_client: bool = False) -> None:
        command = decode(message.data, cast(type[AnyCommand], AnyCommand))
        if of_client:
            command = client_command(loop.app, command)
        if isinstance(command, Act) and command.notice and not self._can_mail:
            raise Invalid(
                "notify: no mail server is set, so nobody can be mailed: cancel without mail,"
                " or give the schedulers JOBYARD_SMTP_URL"
            )
        if len(loop.pending.commands) > _MOST_WAITING_REQUESTS:
            raise Unavailable("it has too many requests waiting")
        weight = _WEIGHT_OF_A_COMMAND + (len(command.job_ids) if isinstance(command, ActInBulk) else 0)
        loop.pending.commands.append(Request(command, message.reply, len(message.data), weight))

    async def _waits(self, app: str, message: Msg) -> Advice:
        return await advise(self._database, self._catalogs, app, decode(message.data, Waits))

    def _offer(self, loop: AppLoop, message: Msg) -> None:
        offer = decode(message.data, Offer)
        self._watch.hear(loop.app, offer.server)
        weight = len(offer.outcomes) + sum(1 + len(each.call.jobs) for each in offer.reports if each.call)
        loop.pending.offers.append(Request(offer, message.reply, len(message.data), weight))

    async def _wake(self, message: Msg) -> None:
        self._ownership.wake(subjects.app_of(message.subject))

    async def _undelivered(self, message: Msg) -> None:
        *_, app, server_id, sequence = message.subject.split(".")
        had_no_listener = message.headers and message.headers.get("Status") == "503"
        if had_no_listener and (loop := self._ownership.loops.get(app)):
            loop.pending.undelivered.append(Undelivered(server_id, int(sequence)))
            loop.wake.set()
