"""An executor process, from its start to its exit."""

import asyncio
import contextvars
import logging
import os
import secrets
import signal
import socket
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from jobyard.bus import Bus
from jobyard.client.background import are_threads_greenlets
from jobyard.errors import Invalid, Unavailable
from jobyard.messages import subjects
from jobyard.messages.codec import convert
from jobyard.messages.leases import Server
from jobyard.names import unknown
from jobyard.tracing import current_tracer
from jobyard_executor.capacity import Cgroups, LoadMeter, default_slots
from jobyard_executor.children.pool import ChildLimits, Children
from jobyard_executor.handlers.adoption import adopt_process
from jobyard_executor.handlers.calls import lifespan_of, start_process
from jobyard_executor.handlers.subprocesses import Loop, follow_subprocesses
from jobyard_executor.handlers.threads import adopt_loop
from jobyard_executor.heartbeat import Heartbeat
from jobyard_executor.heartbeat_process import Update
from jobyard_executor.loading import load_app
from jobyard_executor.observation import CHILDREN, SLOTS
from jobyard_executor.offers import Offers
from jobyard_executor.resources import Resources
from jobyard_executor.roster import Roster
from jobyard_executor.shutdown import Shutdown
from jobyard_executor.signals import on_signal
from jobyard_executor.wait_reports import WaitReports
from jobyard_server.runtime.loops import repeat
from jobyard_server.runtime.process import (
    ProbeAddress,
    Service,
    collect_garbage_less_often,
    start_probes,
    start_telemetry,
)
from jobyard_server.telemetry.exporting import flush
from jobyard_server.telemetry.metrics import Reading

log = logging.getLogger(__name__)

# After this long, an executor starts though the settings-service has not answered.
_DECLARE_FIRST_SECONDS = 5


@dataclass
class Options:
    target: str
    nats_url: str
    probes: ProbeAddress
    grace_seconds: float
    slots: int | None = None
    name: str | None = None
    types: list[str] | None = None
    child_limits: ChildLimits = field(default_factory=ChildLimits)


class Executor(Service):
    name = "executor"

    def __init__(self, options: Options) -> None:
        self._options = options
        self._surroundings = adopt_process()
        children = Children(options.target, self._surroundings, options.child_limits)
        self._app = app = load_app(options.target)
        for name in options.types or ():
            if name not in app.types:
                raise Invalid(f"--types: {unknown('type', name, app.types)}")
        self._loop = Loop()
        self._process_state = start_process(app, self._loop.run_until_complete)
        if are_threads_greenlets():
            raise Invalid(
                "the app has applied gevent's monkey patch, under which an executor cannot run:"
                " patch in your web server's entry point, and not in a module that the app imports"
            )
        self._declaration = app.declaration()
        cgroups = Cgroups()
        server = {
            "id": secrets.token_hex(8),
            "name": options.name or f"{socket.gethostname()}-{os.getpid()}",
            "release": self._declaration.release,
            "types": options.types,
            "cpus": cgroups.cpus(),
            "slots": options.slots or default_slots(cgroups.cpus(), cgroups.memory()),
        }
        self._server = convert(server, Server)
        self._resources = Resources(app, children, self._server.slots, self._loop)
        self._roster = Roster(self._resources)
        self._meter = LoadMeter(self._server.cpus)
        self._offers: Offers | None = None
        self._heartbeat: Heartbeat | None = None
        self._beat_seconds = Update().seconds
        self._shutdown = Shutdown(self._roster, options.grace_seconds)

    def unready(self) -> str | None:
        if self._resources.stopping:
            return "its jobs to finish, before it exits"
        if self._offers and self._offers.undeclared:
            return "the settings-service"
        return None if self._offers and self._offers.latest else "a scheduler"

    async def gauges(self) -> list[Reading]:
        app, free = self._app.name, self._resources.free_slots
        return [
            SLOTS.at({(app, "used"): self._server.slots - free, (app, "free"): free}),
            CHILDREN.at({(app,): len(self._resources.children.pids)}),
        ]

    def run_until_stopped(self) -> None:
        collect_garbage_less_often(20_000)
        loop = self._loop
        asyncio.set_event_loop(loop)
        adopt_loop(loop)
        follow_subprocesses()
        for signum in (signal.SIGTERM, signal.SIGINT):
            on_signal(signum, lambda: self._begin_shutdown(loop))
        main = loop.create_task(self.run())
        while not main.done():
            # asyncio lets these out of the loop when a task that a handler started raises them.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_until_complete(asyncio.wait([main]))
        # The loop never runs again, so a handler that would not stop has now stopped.
        if self._heartbeat:
            self._heartbeat.say_goodbye()
        flush(1)
        main.result()
        self._shutdown.finish()

    async def run(self) -> None:
        app, roster = self._app, self._roster
        async with AsyncExitStack() as stack:
            await start_probes(stack, self, self._options.probes)
            stack.push_async_callback(app.close)
            bus = self._resources.bus = await stack.enter_async_context(
                Bus(self._options.nats_url, f"jobyard executor {self._server.name}", subjects.inbox(app.name))
            )
            # A lifespan may enqueue the app's own jobs, which needs their types to be known.
            is_declared = app.lifespan is not None and await self._declare(bus, _DECLARE_FIRST_SECONDS)
            self._resources.state = await stack.enter_async_context(lifespan_of(app, self._process_state))
            self._surroundings.remember()
            # Only now, so that a tracer provider which the lifespan sets is the one in use.
            start_telemetry(self, self._options.probes)
            self._resources.tracer = current_tracer()
            self._resources.context = contextvars.copy_context()
            stack.push_async_callback(self._resources.children.close)
            self._heartbeat = Heartbeat(app.name, self._server)
            await self._heartbeat.started()
            self._offers = Offers(bus, roster, self._server)
            await self._offers.open()
            log.info("%s runs %s with %d slots", self._server.name, app.name, self._server.slots)
            duties = (
                self._shutdown.drain(self._offers),
                self._offers.run(),
                WaitReports(bus, roster, self._server).run(),
                self._stay_declared(bus, is_declared),
                repeat("upkeep", self._keep_up, 1),
            )
            tasks = [asyncio.create_task(duty) for duty in duties]
            # Only the first one ever returns. Another may raise.
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            done.pop().result()

    async def _stay_declared(self, bus: Bus, is_declared: bool) -> None:
        """Jobs of a release that is already known run meanwhile, so the settings-service may be down."""
        while True:
            if not is_declared or (self._offers and self._offers.undeclared):
                is_declared = await self._declare(bus)
            await asyncio.sleep(1)

    async def _declare(self, bus: Bus, patience: float = 30) -> bool:
        subject = subjects.settings(self._app.name, "declare")
        try:
            await bus.request(subject, self._declaration.pack(), bool, patience)
        except Unavailable as error:
            log.warning("%s", error)
            return False
        self._resources.changed.set()
        return True

    async def _keep_up(self) -> None:
        assert self._heartbeat and self._offers
        self._resources.children.retire_idle(self._server.slots)
        self._server.cpu_load = self._meter.read(self._resources.children.pids)
        if latest := self._offers.latest:
            self._beat_seconds = min(1, latest.lease_seconds / 5)
        self._heartbeat.restart_if_ended()
        self._tell_heartbeat()

    def _tell_heartbeat(self) -> None:
        if self._heartbeat:
            self._heartbeat.tell(Update(self._beat_seconds, self._server.cpu_load, self._server.draining))

    def _begin_shutdown(self, loop: asyncio.AbstractEventLoop) -> None:
        self._server.draining = True
        self._tell_heartbeat()
        self._shutdown.begin(loop)
