"""Schedulers, servers and clients. Nothing happens among them but what the caller does."""

from datetime import timedelta
from itertools import count

from jobyard.errors import Refused
from jobyard.messages.changes import ChangeSettings, Override, SetPause
from jobyard.messages.codec import convert, decode, encode
from jobyard.messages.commands import AnyCommand
from jobyard.messages.jobs import Enqueue, Origin
from jobyard.messages.leases import Assignment, Offer
from jobyard_scheduler.dispatch.assignments import assignments
from jobyard_scheduler.engine import ownership
from jobyard_scheduler.engine.pending import Request, RollCall, Undelivered
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.catalog.system_app import SYSTEM_DECLARATION
from jobyard_server.database.pool import Lock
from jobyard_settings.overrides import change_settings
from jobyard_settings.queues import set_pause
from jobyard_settings.releases import declare
from jobyard_settings.saving import saving
from tests.simulation.database import START, set_clock
from tests.simulation.owner import Owner
from tests.simulation.server import Server

LEASE = timedelta(seconds=15)
ORIGIN = Origin(caller="token:test", started_by="token:test", admin=True)


class World:
    """Messages wait in `in_flight` until they are delivered. The `note_` methods are for whoever checks.

    `app` and `owner`, and the methods that use them, are about the app that was declared last.
    """

    def __init__(self, database):
        self._simulated, self.database = database, database.pool
        self.now, self._numbers, self._catalogs = START, count(1), Catalogs()
        self.in_flight, self.servers, self.answers = [], {}, {}
        self.owners, self.former_owner = {}, None

    async def __aenter__(self):
        self._holding = self.database.connection()
        self.connection = await self._holding.__aenter__()
        await self._simulated.empty(self.connection)
        await declare(self.database, "system", SYSTEM_DECLARATION)
        return self

    async def __aexit__(self, *_):
        await self._holding.__aexit__(None, None, None)

    @property
    def owner(self):
        return self.owners.get(self.app)

    async def declare(self, app):
        await declare(self.database, app.name, app.declaration())
        await self.speak_of(app)

    async def speak_of(self, app):
        self.app, self.release = app.name, app.declaration().release
        if not self.owner:
            await self.change_owner()

    async def change_owner(self, app=None):
        """The former one is not told, as if it had frozen."""
        app, name = app or self.app, f"scheduler-{next(self._numbers)}"
        self.former_owner, self.owners[app] = self.owners.get(app), Owner(self, app, name)
        silent = [self.former_owner.name] if self.former_owner else []
        await ownership.sql.take.rows(self.connection, apps=[app], silent=silent, scheduler_id=name)

    def add_server(self, slots=1000, types=None):
        server = Server(self, f"server-{next(self._numbers)}", self.release, slots, types)
        self.servers[server.id] = server
        return server

    async def pass_time(self, span):
        self.now += span
        await set_clock(self.connection, self.now)

    def call_the_roll(self):
        states = {server.id: server.state for server in self.servers.values()}
        self.owner.pending.roll_call = RollCall(self.now, LEASE, states, True)

    # Requests

    def new_enqueue(self, *jobs):
        entries = [{"app": self.app, **job} for job in jobs]
        return decode(
            encode({"origin": ORIGIN, "key": f"key-{next(self._numbers)}", "jobs": entries}), Enqueue
        )

    def new_command(self, command, **fields):
        given = {"command": command, "origin": ORIGIN, "key": f"key-{next(self._numbers)}", **fields}
        return decode(encode(given), AnyCommand)

    async def enqueue_by_sql(self, connection, type, args=None, **options):
        enqueue = "SELECT jobyard.enqueue($1, $2, $3::text::jsonb, $4::text::jsonb)"
        return await connection.fetchval(
            enqueue, self.app, type, encode(args or {}).decode(), encode(options).decode()
        )

    async def override(self, kind, name, tenant=None, **values):
        overrides = [Override(kind=kind, name=name, tenant=tenant, values=values)]
        await self._save(change_settings, ChangeSettings, overrides=overrides)

    async def pause(self, kind, name, paused=True, span=None):
        await self._save(set_pause, SetPause, kind=kind, name=name, paused=paused, span=span)

    async def _save(self, apply, kind, /, **fields):
        edit = convert({"by": "token:test", "key": "unused"} | decode(encode(fields), dict), kind)
        async with (
            self.database.locked(Lock.APP, self.app) as connection,
            saving(connection, self._catalogs, self.app, edit) as save,
        ):
            await apply(save, edit)

    # Messages

    def deliver(self, message, owner=None):
        """A copy arrives, as it would over a wire."""
        pending = (owner or self.owner).pending
        if isinstance(message, tuple):
            server_id, assignment = message
            if not self.servers[server_id].is_gone:
                self.servers[server_id].receive(decode(encode(assignment), Assignment))
        elif isinstance(message, Offer):
            pending.offers.append(Request(decode(encode(message), Offer), ""))
        else:
            waiting = pending.enqueues if isinstance(message, Enqueue) else pending.commands
            waiting.append(Request(decode(encode(message), type(message)), message.key))

    def deliver_all(self):
        messages, self.in_flight = self.in_flight, []
        for message in messages:
            self.deliver(message)

    def send_from(self, turn):
        for server_id, assignment in assignments(turn, LEASE):
            if not self.servers[server_id].is_gone:
                self.in_flight.append((server_id, assignment))
            elif assignment.leases or assignment.ahead:
                self.owners[turn.app].pending.undelivered.append(Undelivered(server_id, assignment.sequence))
        for key, answer in turn.answers:
            self.note_answer(key, answer)
            self.answers[key] = answer

    async def settle(self):
        """Delivers everything, and takes turns until there is nothing more to do at this time."""
        for _ in range(200):
            self.deliver_all()
            if not await self._take_turns():
                return self.deliver_all()
        raise AssertionError("the scheduler never comes to rest")

    async def _take_turns(self):
        return any([await owner.take_turn() for owner in self.owners.values()])

    async def ask(self, request):
        """Returns the ids in its answer, or raises its refusal."""
        self.deliver(request)
        await self.settle()
        if isinstance(answer := self.answers[request.key], Refused):
            raise answer
        return answer.ids

    def note_decision(self, decided): ...
    async def note_commit(self, decided): ...
    def note_answer(self, key, answer): ...
    def note_beginning(self, server, lease): ...
    def note_outcome(self, lease, kind): ...
