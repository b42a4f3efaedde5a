"""One seed, from an empty installation to a finished record."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass

from jobyard.messages.events import event_subject
from tests.chaos import app
from tests.chaos.clients import Clients
from tests.chaos.faults import FAULTS
from tests.chaos.installation import Installation
from tests.chaos.load import Load
from tests.chaos.record import Record, read_diaries, read_flow_notes
from tests.chaos.scene import Scene
from tests.support.waiting import until

# Far beyond any target: what takes this long is stuck, however busy the machine.
_STUCK_SECONDS = 150
_APP_CHANGED = event_subject("chaos", "settings", "chaos", "changed")


@dataclass
class Plan:
    seed: int
    jobs: int
    faults: list[str]
    fenced: bool = True

    @classmethod
    def draw(cls, seed, jobs, faults, kinds, fenced):
        """Every kind comes once before any comes again."""
        rng, deck = random.Random(seed), []
        while len(deck) < faults:
            deck += rng.sample(kinds, len(kinds))
        return cls(seed, jobs, deck[:faults], fenced)


class Trial:
    def __init__(self, plan, folder, on_recovery=lambda kind, seconds: None):
        self._plan, self._folder, self._on_recovery = plan, folder, on_recovery
        self.record, self.logged_errors = Record(), []

    async def run(self):
        plan, record = self._plan, self.record
        nats_nodes = 3 if any("NATS node" in kind for kind in plan.faults) else 1
        async with Installation(self._folder, nats_nodes, plan.fenced) as installation:
            await installation.start()
            async with Clients(installation, record) as clients:
                load = Load(clients, plan)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(load.run())
                    await self._strike(Scene(installation, clients, record, random.Random(plan.seed)))
                    load.faults_are_over = True
                await self._wind_down(clients)
                await self._collect(installation, clients)

    async def _strike(self, scene):
        await scene.seconds_to_work()
        for kind in self._plan.faults:
            try:
                async with asyncio.timeout(_STUCK_SECONDS):
                    await scene.pause(0, 0.3)
                    if FAULTS[kind].harms_the_stream or scene.rng.random() < 0.3:
                        scene.installation.kill_subscriber()
                    else:
                        scene.installation.start_subscribers()
                    self._on_recovery(kind, await FAULTS[kind].strike(scene))
                    await scene.installation.ready()
            except Exception as error:
                error.add_note(f"During the fault: {kind}")
                raise

    async def _wind_down(self, clients):
        for task in (*app.INTERVAL_TASKS, app.CRON_TASK):
            await clients.ask("PATCH", f"/apps/chaos/tasks/{task}/settings", {"enabled": False})

        async def left():
            await asyncio.sleep(0.2)
            overview = await clients.ask("GET", "/overview", app="chaos")
            return sum(overview["counts"].values())

        # For as long as jobs keep ending. The checker names any that are stranded.
        unfinished, idle_rounds = await left(), 0
        while unfinished and idle_rounds < 100:
            before, unfinished = unfinished, await left()
            idle_rounds = 0 if unfinished < before else idle_rounds + 1

    async def _collect(self, installation, clients):
        record = self.record
        installation.start_subscribers()
        # An app's events are published in order, so all come before that of a change made now.
        await clients.ask("PATCH", "/apps/chaos/settings", {"allow_run_now": False})
        last = await until(lambda: installation.nats.latest(_APP_CHANGED), 90)
        await installation.nats.read()
        record.add_events(installation.nats.messages)
        assert last["id"] in {event.id for event in record.events}, "the stream was not read to its end"
        # The checker names what a subscriber has missed.
        with suppress(AssertionError):
            await until(lambda: all(last["id"] in ids for ids in installation.heard().values()), 90)
        record.heard = installation.heard()
        await clients.confine_to_the_app()
        record.totals = (await clients.ask("GET", "/overview"))["last_24h"]
        record.runs, record.flow_notes = read_diaries(self._folder), read_flow_notes(self._folder)
        await clients.look_up(sorted({*record.accepted, *record.stories}))
        await installation.ready()
        self.logged_errors = installation.logged_errors()
