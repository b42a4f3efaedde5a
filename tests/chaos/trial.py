"""One seed, from an empty installation to a verdict."""

import asyncio
import random
import time
import traceback
from contextlib import suppress
from dataclasses import fields
from datetime import UTC, datetime

import msgspec

from jobyard.messages.events import event_subject
from tests.chaos import old_app as app
from tests.chaos.checks import violations
from tests.chaos.clients import Clients
from tests.chaos.faults import FAULTS, UPGRADE
from tests.chaos.group import MENDED, STUCK_SECONDS, Group
from tests.chaos.installation import Installation
from tests.chaos.load import Load
from tests.chaos.mix import job
from tests.chaos.record import Record, Recovery, read_diaries, read_flow_notes, read_held_ahead, seconds
from tests.chaos.scene import Scene, working
from tests.support.waiting import until

_APP_CHANGED = event_subject("chaos", "settings", "chaos", "changed")


class Trial:
    def __init__(self, plan, folder, on_recovery=lambda recovery: None):
        self._plan, self._folder, self._on_recovery = plan, folder, on_recovery
        self.record, self._timeline = Record(), []

    async def run(self):
        """Returns what went wrong, by check. That is also written to `failure.txt`, beside the logs."""
        plan = self._plan
        async with Installation(self._folder, plan.nats_nodes, plan.planted) as installation:
            try:
                await self._play(installation)
                found = {}
            except Exception:
                found = {"the run broke off": [traceback.format_exc()]}
            errors = installation.logged_errors()
        found = found or violations(self.record)
        if errors:
            found["services logged errors"] = errors
        if found:
            self._write_down(found)
        return found

    def _write_down(self, found):
        lines = [repr(self._plan), "", *self._timeline]
        for check, texts in found.items():
            lines += ["", f"FAILED {check}: {len(texts)}", *texts]
        (self._folder / "failure.txt").write_text("\n".join(lines) + "\n")
        (self._folder / "record.json").write_bytes(
            msgspec.json.encode({each.name: getattr(self.record, each.name) for each in fields(self.record)})
        )

    def _note(self, text):
        self._timeline.append(f"{datetime.now(UTC):%H:%M:%S.%f} {text}")

    async def _play(self, installation):
        self._note("starting")
        await installation.start(as_old_release=UPGRADE in self._plan.faults)
        async with Clients(installation, self.record) as clients:
            load = Load(clients, self._plan, installation.runs_new_types)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(load.run())
                await working(installation, clients)
                for number, kinds in enumerate(self._plan.groups):
                    async with asyncio.timeout(STUCK_SECONDS):
                        await self._strike(installation, clients, f"{self._plan.seed} {number}", kinds)
                load.faults_are_over.set()
                self._note("the faults are over")
            # Its id is dropped, as when a fault swallows the answer. It must be found and signalled too.
            await clients.accepted("http", job("saga", {"for_good": False}))
            self._note("the clients have stopped")
            await self._see_tasks_run(installation)
            await self._wind_down(clients)
            self._note("no more jobs end")
            await self._collect(installation, clients)
            self._note("the record is complete")

    async def _strike(self, installation, clients, seed, kinds):
        async def strike(kind):
            scene = Scene(installation, clients, self.record, random.Random(f"{seed} {kind}"), group, kind)
            try:
                await FAULTS[kind].strike(scene)
            except Exception as error:
                error.add_note(f"In the fault: {kind}")
                raise

        await installation.ready()
        if any(FAULTS[kind].subscriber_is_away for kind in kinds) or random.Random(seed).random() < 0.3:
            installation.kill_subscriber("leaves")
        else:
            installation.start_subscribers()
        group = Group(kinds, self._note)
        async with asyncio.TaskGroup() as tasks:
            for kind in kinds:
                tasks.create_task(strike(kind))
            await group.all_reach(MENDED)
            taken = await working(installation, clients, group.absent, group.conditions)
            self._note("working again: " + ", ".join(f"{what} {each:.1f} s" for what, each in taken.items()))
            self.record.recoveries.append(Recovery(kinds, max(taken.values()), max(taken, key=taken.get)))
            self._on_recovery(self.record.recoveries[-1])
            group.has_recovered.set()

    async def _see_tasks_run(self, installation):
        began, stopped = time.time(), self.record.stopped_tasks
        stopped += [*app.INTERVAL_TASKS, *([app.CRON_TASK] if self._plan.waits_for_cron else [])]

        async def have_all_run():
            for task in list(stopped):
                event = await installation.nats.latest(event_subject("chaos", "job", task, "completed"))
                if event and seconds(event["time"]) > began:
                    stopped.remove(task)
            return not stopped

        # The checker names those that have not.
        with suppress(AssertionError):
            await until(have_all_run, 90)

    async def _wind_down(self, clients):
        for task in (*app.INTERVAL_TASKS, app.CRON_TASK):
            await clients.ask("PATCH", f"/apps/chaos/tasks/{task}/settings", {"enabled": False})

        async def left():
            await asyncio.sleep(0.2)
            await clients.vote_for_unknown_flows()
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
        record.held_ahead = read_held_ahead(self._folder)
        record.overlaps_of_failed_commits = installation.overlaps_of_failed_commits()
        await installation.ready()
