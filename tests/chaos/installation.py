"""Two real processes of each service, which reach PostgreSQL, NATS and the API through proxies."""

import asyncio
import os
import re
import shutil
import signal
import sys
from collections import deque
from contextlib import AsyncExitStack, suppress

from jobyard_server.schema.migrate import migrate_when_reachable
from tests.chaos.jetstream import JetStream
from tests.chaos.postgres import Postgres
from tests.chaos.record import read_lines
from tests.support.processes import JOBYARD, ROOT, Process, free_port
from tests.support.proxy import Proxy
from tests.support.waiting import until
from tests.support.yard import ADMIN_TOKEN
from tests.upgrade.conftest import Release

SERVICES = ("scheduler", "executor", "settings-service", "overview-api")
LEASE_SECONDS = 2
SLOTS = 40
SUBSCRIBERS = ("stays", "leaves")

_TROUBLE = re.compile(r"^.*\b(?:ERROR|CRITICAL)\b.*$", re.MULTILINE)
_WATCHED = (sys.executable, "-m", "tests.chaos.watched")


class Replica:
    """One of a service's two places, and the process that fills it now."""

    def __init__(self, service, nats_link):
        self.service, self.nats_link = service, nats_link
        self.name = self.process = self.port = None


class Installation(AsyncExitStack):
    def __init__(self, folder, nats_nodes, planted):
        super().__init__()
        self.folder, self._planted = folder, planted
        self.release = None
        """The old release, while new processes are to run that."""
        self.runs_new_types = asyncio.Event()
        self.postgres, self.nats = Postgres(folder), JetStream(folder, nats_nodes)
        self.replicas, self._processes, self._subscribers = [], {}, {}

    async def start(self, as_old_release):
        self.callback(self.postgres.close)
        self.push_async_callback(self.nats.close)
        self.callback(self._kill_all)
        await asyncio.gather(self.postgres.start(), self.nats.start())
        if as_old_release:
            await self._install_old_release()
        else:
            await migrate_when_reachable(self.postgres.primary.url)
            self.runs_new_types.set()
        self.postgres_link = await self._proxy(lambda: [self.postgres.primary.access.port])
        self.api_link = await self._proxy(lambda: [replica.port for replica in self.of("overview-api")])
        self.clients_nats_link = await self._nats_proxy()
        # Before the proxies close, too.
        self.callback(self._kill_all)
        for service in SERVICES * 2:
            self.replicas.append(Replica(service, await self._nats_proxy()))
            self.launch(self.replicas[-1])
        await self.ready()
        await self.nats.whole()
        self.start_subscribers()

    def of(self, service):
        return [replica for replica in self.replicas if replica.service == service]

    @property
    def nats_links(self):
        return [self.clients_nats_link, *(replica.nats_link for replica in self.replicas)]

    def diary(self, replica):
        return self.folder / f"{replica.name}.diary"

    def launch(self, replica):
        replica.name, replica.port = f"{replica.service}-{len(self._processes)}", free_port()
        primary = self.postgres.primary
        variables = {
            "JOBYARD_NATS_URL": f"nats://127.0.0.1:{replica.nats_link.port}",
            "JOBYARD_DATABASE_URL": primary.url.replace(
                f":{primary.access.port}/", f":{self.postgres_link.port}/"
            ),
            "JOBYARD_ADMIN_TOKEN": ADMIN_TOKEN,
            "JOBYARD_LEASE": f"{LEASE_SECONDS}s",
            "JOBYARD_STREAM_REPLICAS": str(len(self.nats.nodes)),
            "CHAOS_DIARY": str(self.diary(replica)),
        }
        if replica.service == "scheduler" and self._planted:
            variables["CHAOS_PLANTED"] = self._planted
        app = f"tests.chaos.{'old_app' if self.release else 'app'}:app"
        options = {
            "executor": [app, "--name", replica.name, "--slots", SLOTS, "--grace", "300ms"],
            "overview-api": ["--port", replica.port],
        }.get(replica.service, [])
        if replica.service == "executor":
            self.diary(replica).touch()
        program = _WATCHED if replica.service in ("scheduler", "executor") and not self.release else JOBYARD
        replica.process = self._run(
            replica.name, program, [replica.service, *options], variables, probed=True
        )

    def start_subscribers(self):
        """Those that are not running."""
        variables = {"JOBYARD_NATS_URL": f"nats://127.0.0.1:{self.clients_nats_link.port}"}
        program = sys.executable, "-m", "tests.chaos.subscriber"
        for name in {*SUBSCRIBERS} - self._subscribers.keys():
            arguments = name, self.folder / f"{name}.heard"
            self._subscribers[name] = self._run(
                f"subscriber-{len(self._processes)}", program, arguments, variables
            )

    def kill_subscriber(self, name):
        if process := self._subscribers.pop(name, None):
            assert process.popen.poll() is None, process.output
            process.signal_all(signal.SIGKILL)
            process.popen.wait()

    def heard(self):
        """The ids of the events that each subscriber has handled, in order."""
        files = {name: self.folder / f"{name}.heard" for name in SUBSCRIBERS}
        return {name: file.read_text().split() if file.exists() else [] for name, file in files.items()}

    async def ready(self, but=()):
        for replica in self.replicas:
            if replica not in but:
                await replica.process.ready()

    async def executors_at_work(self, but=()):
        """Returns once each has written to its diary again."""
        diaries = [self.diary(replica) for replica in self.of("executor") if replica not in but]
        sizes = {path: path.stat().st_size for path in diaries}
        await until(lambda: all(path.stat().st_size > size for path, size in sizes.items()), 90)

    async def begins_job_after(self, executor, job_id):
        def has_begun_one():
            latest = re.findall(rb"began .* (\d+)\n", self.diary(executor).read_bytes()[-10_000:])
            return any(int(job) >= job_id for job in latest)

        await until(has_begun_one, 90)

    def overlaps_of_failed_commits(self):
        return len({line[0] for path in self.folder.glob("*.turns") for line in read_lines(path)})

    def logged_errors(self):
        logs = {name: process.output for name, process in self._processes.items()}
        return [f"{name}: {line}" for name, log in logs.items() for line in _TROUBLE.findall(log)]

    async def _install_old_release(self):
        self.release = Release(self.folder / "released")
        shutil.unpack_archive(ROOT / "tests/upgrade/jobyard-0.1.0.tar.xz", self.release.folder, filter="data")
        migrate = self._run(
            "migrate", JOBYARD, ["migrate"], {"JOBYARD_DATABASE_URL": self.postgres.primary.url}
        )
        assert await migrate.exit_code() == 0, migrate.output

    def _run(self, name, program, arguments, variables, probed=False):
        """Its log is in a folder with its name."""
        (logs := self.folder / "logs" / name).mkdir(parents=True)
        variables = os.environ | variables | (self.release.variables if self.release else {})
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        process = self._processes[name] = Process(arguments, variables, logs, probed, program)
        return process

    async def _proxy(self, targets):
        return await self.enter_async_context(Proxy(targets))

    async def _nats_proxy(self):
        """Each begins with another node, so that messages cross the cluster."""
        nodes = deque(self.nats.nodes.values())
        nodes.rotate(len(self.replicas))
        return await self._proxy(lambda: [node.access.port for node in nodes])

    def _kill_all(self):
        for process in self._processes.values():
            if process.popen.poll() is None:
                with suppress(ProcessLookupError):
                    process.signal_all(signal.SIGKILL)
                process.popen.wait()
