"""Starts the servers and services in order, keeps them running, and stops them in order."""

import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from jobyard.errors import JobyardError
from jobyard_cli.dev.banner import banner, say
from jobyard_cli.dev.folder import DataFolder, claim_folder
from jobyard_cli.dev.leftovers import end_leftovers, record_processes
from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.ports import LOOPBACK, free_port, is_free
from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_cli.dev.reloading import Reloader
from jobyard_cli.dev.restarts import Backoff
from jobyard_cli.dev.server import LocalServer
from jobyard_cli.dev.service import Service, run_jobyard
from jobyard_cli.dev.signals import Signals, catch_signals
from jobyard_cli.dev.sources import Sources

USUAL_PORT = 8080

# The executor's grace of 25 seconds, and time to hand back what is left.
_DRAIN_SECONDS = 35
_STOP_SECONDS = 10
_SLOW_START_SECONDS = 20


def run_dev(app: str | None, data_dir: Path, port: int | None, slots: int | None, reload: bool) -> None:
    """Run everything until a signal asks for a stop."""
    with catch_signals() as signals, claim_folder(data_dir) as folder, ExitStack() as undo:
        end_leftovers(folder.path)
        sources = undo.enter_context(closing(Sources(Path.cwd(), signals.wake))) if reload else None
        stack = Stack(folder, signals, sources, app, port, slots)
        try:
            with suppress(_StopAsked):
                stack.start()
                stack.supervise()
        finally:
            stack.stop()


class _StopAsked(Exception):
    pass


class Stack:
    def __init__(
        self,
        folder: DataFolder,
        signals: Signals,
        sources: Sources | None,
        app: str | None,
        port: int | None,
        slots: int | None,
    ) -> None:
        self._folder, self._signals, self._app = folder, signals, app
        self._asked_port = port
        self._port = 0
        self._token = folder.admin_token()
        self._announced: dict[str, str] = {}
        self._postgres = LocalPostgres(folder.path / "postgres")
        self._nats = LocalNats(folder.path / "nats")
        self._api = Service("overview-api", self._for_admins)
        self._core = [
            Service("settings-service", self._for_admins),
            Service("scheduler", self._for_database_users),
            self._api,
        ]
        size = [] if slots is None else ["--slots", str(slots)]
        self._executors = [Service("executor", self._for_executors, app, *size)] if app else []
        self._reloader = Reloader(sources, self._executors[0]) if sources else None
        self._services = [*self._core, *self._executors]
        self._parts: list[LocalServer | Service] = [self._postgres, self._nats, *self._services]
        self._up: list[LocalServer | Service] = []

    def start(self) -> None:
        for server in (self._postgres, self._nats):
            server.start()
            self._up.append(server)
            self._record()
            self._sleep(0)
        self._choose_port()
        self._migrate()
        self._bring_up(self._core)
        if self._reloader:
            # The first executor has whatever was saved until now.
            self._reloader.sources.take_changes()
        self._bring_up(self._executors)
        self._folder.remember_port(self._port)
        self._announce()
        say(banner(self._url, self._token, self._folder.env_file, self._app))

    def supervise(self) -> None:
        """Restart whatever ends. With nothing due, this sleeps until a signal arrives."""
        backoffs = {part: Backoff() for part in self._parts}
        while True:
            if self._reloader and self._reloader.stop_if_outdated():
                backoffs[self._reloader.executor].due = time.monotonic()
            for part, backoff in backoffs.items():
                if backoff.due is not None and backoff.due <= time.monotonic():
                    self._restart(part)
                    backoff.started(time.monotonic())
                if backoff.due is None and not part.running and not self._needs_a_save(part):
                    part.kill()
                    say(f"{part.name} ended; starting it again in {backoff.ended(time.monotonic()):g} s")
            due = [backoff.due for backoff in backoffs.values() if backoff.due is not None]
            self._sleep(max(0, min(due) - time.monotonic()) if due else None)

    def stop(self) -> None:
        if self._announced:
            say("Stopping once running jobs finish. Press Ctrl-C again to stop at once.")
        # Last in, first out, and each step runs even if the one before it fails.
        with ExitStack() as steps:
            steps.callback(self._postgres.stop)
            steps.callback(self._nats.stop)
            steps.callback(self._wind_down, self._core, _STOP_SECONDS)
            steps.callback(self._wind_down, [*self._executors, *self._leaving], _DRAIN_SECONDS)
            steps.callback(self._folder.withdraw)

    @property
    def _leaving(self) -> list[Service]:
        return self._reloader.leaving if self._reloader else []

    @property
    def _url(self) -> str:
        return f"http://{LOOPBACK}:{self._port}"

    def _for_executors(self) -> dict[str, str]:
        return {"JOBYARD_NATS_URL": self._nats.url}

    def _for_database_users(self) -> dict[str, str]:
        return self._for_executors() | {"JOBYARD_DATABASE_URL": self._postgres.url}

    def _for_admins(self) -> dict[str, str]:
        return self._for_database_users() | {"JOBYARD_ADMIN_TOKEN": self._token}

    def _for_clients(self) -> dict[str, str]:
        return {"JOBYARD_URL": self._url, "JOBYARD_TOKEN": self._token} | self._for_database_users()

    def _choose_port(self) -> None:
        if self._asked_port and not is_free(self._asked_port):
            raise JobyardError(
                f"port {self._asked_port} is taken, or not open to this user: "
                "choose another with --port, or leave --port out to get a free one"
            )
        self._port = self._asked_port or free_port(self._folder.remembered_port(), USUAL_PORT)
        self._api.arguments = ("--host", LOOPBACK, "--port", str(self._port))

    def _migrate(self) -> None:
        migration = run_jobyard(["migrate"], self._for_database_users())
        try:
            while migration.running:
                self._sleep(None)
                self._check_started([])
        finally:
            migration.kill()
        if migration.process.returncode:
            raise JobyardError("the database could not be migrated: the error above says why")

    def _bring_up(self, services: list[Service]) -> None:
        for service in services:
            service.start()
        self._record()
        for service in services:
            slow = time.monotonic() + _SLOW_START_SECONDS
            while not (service.is_ready() or self._needs_a_save(service)):
                self._sleep(0.05)
                self._check_started(services)
                if time.monotonic() > slow:
                    say(f"Still waiting for {service.name} to become ready")
                    slow += _SLOW_START_SECONDS
        self._up += services

    def _check_started(self, services: list[Service]) -> None:
        """Fail if something has ended, unless another program merely got to its port first."""
        for part in self._up:
            if not part.running:
                log = part.log if isinstance(part, LocalServer) else "the output above"
                raise JobyardError(f"{part.name} ended during start-up: see {log}")
        for service in services:
            if service.running or self._needs_a_save(service):
                continue
            if service is self._api and not is_free(self._port):
                self._choose_port()
            elif not service.lost_its_port:
                what = f"the executor of {self._app}" if service in self._executors else service.name
                raise JobyardError(f"{what} could not start: the error above says why")
            service.start()
            self._record()

    def _needs_a_save(self, part: LocalServer | Service) -> bool:
        return self._reloader is not None and part is self._reloader.executor and self._reloader.awaits_save()

    def _restart(self, part: LocalServer | Service) -> None:
        try:
            part.start()
            self._record()
            if self._for_clients() != self._announced:
                say(f"{part.name} has moved, since its port is taken; {self._folder.env_file} is up to date")
                for service in self._services:
                    service.kill()
                self._announce()
        except (JobyardError, OSError) as error:
            say(str(error))

    def _wind_down(self, services: list[Service], patience: float) -> None:
        deadline = time.monotonic() + patience
        for service in services:
            service.ask_to_stop()
        while any(service.running for service in services) and not self._signals.hurried:
            if (left := deadline - time.monotonic()) <= 0:
                break
            self._signals.sleep(left)
        for service in services:
            service.kill()

    def _announce(self) -> None:
        self._announced = self._for_clients()
        self._folder.announce(self._announced)

    def _record(self) -> None:
        parts = [*self._parts, *self._leaving]
        record_processes(self._folder.path, [part.pid for part in parts if part.running])

    def _sleep(self, seconds: float | None) -> None:
        if not self._signals.stopping:
            self._signals.sleep(seconds)
        if self._signals.stopping:
            raise _StopAsked
