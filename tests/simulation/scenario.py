"""The simulation for a test of one case, which uses it much as it would use a `Yard`.

The Python client, the API, the settings-service and the scheduler are the real ones. But none has a loop of
its own: when a call returns, all that follows from it has happened. The clock moves a millisecond with each
turn, and otherwise only in `pass_time`, or while a puppet waits for a job.

For a test of single messages and turns, it also has all of `World`, whose methods leave turns to the caller.
"""

import asyncio
import json
from datetime import timedelta
from types import SimpleNamespace

import aiohttp

from jobyard.durations import Duration
from jobyard.messages import subjects
from jobyard.messages.codec import decode, encode
from jobyard.messages.leases import Server
from jobyard.messages.replies import Reply
from jobyard_overview.access import Callers
from jobyard_overview.calls import Backend
from jobyard_overview.figures.upkeep import note_rollouts
from jobyard_overview.web_app import web_app
from jobyard_scheduler.dispatch import watch
from jobyard_scheduler.engine import app_loop
from jobyard_scheduler.engine.pending import RollCall
from jobyard_scheduler.engine.reception import Reception
from jobyard_scheduler.events import recorder
from jobyard_server import event_log
from jobyard_server.figures.counting import count_all
from jobyard_server.runtime.probes import serving
from jobyard_settings.releases import follow_servers
from jobyard_settings.service import SettingsService
from tests.simulation.puppet import SimulatedPuppet
from tests.simulation.wire import Wire, pattern_of, within_limit
from tests.simulation.world import LEASE, World
from tests.support import shop
from tests.support.driver import Driver
from tests.support.yard import ADMIN_TOKEN

_NO_LOOPS = SimpleNamespace(create_task=lambda loop: loop.close())


class Scenario(World, Driver):
    def __init__(self, database, monkeypatch):
        World.__init__(self, database)
        Driver.__init__(self)
        self.bus, self.database_url, self.token = Wire(self._after_message), database.url, ADMIN_TOKEN
        self.idle = database.idle
        self._turning, self._heard, self._recorded = asyncio.Lock(), {}, {}
        self.wakes_at = {}
        """When each app's loop would take its next turn unasked."""
        monkeypatch.setenv("JOBYARD_NATS_URL", "nats://simulation.invalid")
        monkeypatch.setattr("jobyard.client.over_nats.Bus", lambda *_: self.bus)

    async def __aenter__(self):
        await World.__aenter__(self)
        self.push_async_callback(World.__aexit__, self)
        settings = SettingsService(self.database_url, "", None)
        settings.database = self.database
        await settings.work(self.bus, _NO_LOOPS)
        ownership = SimpleNamespace(loop_of=self._loop_of, wake=lambda app: None)
        watching = SimpleNamespace(hear=self._hear)
        await Reception("any", self.database, self.bus, ownership, watching, can_mail=False).open(_NO_LOOPS)
        await self.bus.listen(subjects.heartbeats("*"), self._hear_heartbeat)
        backend = Backend(self.database, self.bus)
        backend.outages = SimpleNamespace(of_jobs=None, worst=None)
        api = web_app(backend, Callers(self.database, ADMIN_TOKEN), lambda: None)
        self.port = (await self.enter_async_context(serving(api, "127.0.0.1", 0))).addresses[0][1]
        self.http = await self.enter_async_context(aiohttp.ClientSession())
        return self

    async def __aexit__(self, *error):
        await Driver.__aexit__(self, *error)

    async def register(self, app, verb="register"):
        await super().register(app, verb)
        await self.speak_of(app)
        await self.settle()

    async def puppet(self, app=shop.app, **server):
        puppet = SimulatedPuppet(self, app, **server)
        self.servers[puppet.server.id] = puppet
        return puppet

    async def pass_time(self, span):
        """Like "1h", in one leap. The puppets go on sending heartbeats, and then the scheduler looks."""
        await super().pass_time(Duration.parse(span) if isinstance(span, str) else span)
        for server_id, heard in self._recorded.items():
            if not self.servers[server_id].is_silent:
                self._heard.setdefault(server_id, heard)
        await self._follow_servers()
        await self.settle()

    async def override(self, kind, name, **values):
        await super().override(kind, name, **values)
        await self.settle()

    async def lose(self, puppet):
        """It falls silent for longer than a lease. It may still come back and offer."""
        puppet.is_silent = True
        await self.pass_time(LEASE + timedelta(seconds=1))

    async def restart_scheduler(self, away_for=timedelta()):
        """Every app gets a new owner."""
        for app in self.owners:
            await self.change_owner(app)
        await self.pass_time(away_for)

    async def wait(self, job, state, **fields):
        """Only checks, since there is nothing to wait for."""
        found = await self.job(job)
        assert (wanted := {"state": state, **fields}).items() <= found.items(), f"not {wanted}: {found}"
        return found

    async def count(self):
        """Brings the figures up to date."""
        await count_all(self.database)
        await note_rollouts(self.database)

    async def sql(self, query, *values):
        value = await super().sql(query, *values)
        await self.settle()
        return value

    async def events(self, subject="jobyard.events.>"):
        """As CloudEvents."""
        await self.settle()
        events, wanted = [], pattern_of(subject)
        for row in await self.connection.fetch("SELECT * FROM jobyard.outbox ORDER BY id"):
            for packed in event_log.packed(row["app"], [recorder._batch(row)], len(events)):
                events += event_log.unpacked(packed, 0)
        return [json.loads(event) for _, to, *_, event in events if wanted.fullmatch(to.decode())]

    # In place of the services' loops

    async def settle(self):
        async with self._turning:
            await super().settle()

    async def _take_turns(self):
        await self._tick()
        return await super()._take_turns()

    async def _tick(self):
        await super().pass_time(timedelta(milliseconds=1))

    async def _after_message(self, subject):
        if any(self._recorded.get(key) != heard for key, heard in self._heard.items()):
            await self._follow_servers()
        if subject.startswith("jobyard.wake.") or any(each.has_work for each in self.owners.values()):
            await self.settle()

    async def note_commit(self, decided):
        turn = decided.turn
        self.wakes_at[turn.app] = turn.now + timedelta(seconds=app_loop._seconds_until_needed(turn))

    def note_answer(self, key, answer):
        self.bus.replies[key] = within_limit(encode(Reply.of(answer)))

    async def _loop_of(self, app):
        return SimpleNamespace(app=app, pending=self.owners[app].pending, wake=asyncio.Event())

    def _hear(self, app, server):
        self._heard[server.id] = {"app": app, "state": watch._state(server), "server": server}

    async def _hear_heartbeat(self, message):
        self._hear(subjects.app_of(message.subject), decode(message.data, Server))

    async def _follow_servers(self):
        heard, self._heard = self._heard, {}
        self._recorded |= heard
        async with self._turning:
            await self._tick()
            await watch.sql.record.rows(self.connection, servers=list(heard.values()))
            states = dict(await watch.sql.mark_lost.rows(self.connection, silent_since=self.now - LEASE))
        await follow_servers(self.database)
        for owner in self.owners.values():
            owner.pending.roll_call = RollCall(self.now, LEASE, states, False)
