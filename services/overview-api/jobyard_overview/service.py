"""Puts the overview-api together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from jobyard.bus import Bus
from jobyard.messages import subjects
from jobyard_overview.access import Callers
from jobyard_overview.calls import Backend
from jobyard_overview.draining import Draining
from jobyard_overview.events.subscribers import Subscribers
from jobyard_overview.figures.upkeep import keep_figures
from jobyard_overview.gauges import Gauges
from jobyard_overview.observation import observing
from jobyard_overview.sso.settings import SsoSettings
from jobyard_overview.web_app import web_app
from jobyard_server.runtime.loops import repeat
from jobyard_server.runtime.probes import serving
from jobyard_server.runtime.storing import StoringService
from jobyard_server.telemetry.metrics import Reading

log = logging.getLogger(__name__)


class OverviewApi(StoringService):
    name = "overview-api"

    def __init__(
        self,
        database_url: str,
        nats_url: str,
        admin_token: str | None,
        host: str,
        port: int,
        sso: SsoSettings | None = None,
    ) -> None:
        super().__init__(database_url, nats_url, patience=20)
        self._admin_token, self._host, self._sso = admin_token, host, sso
        self._gauges: Gauges | None = None
        self._drain: Callable[[], Awaitable[None]] | None = None
        self._stopping = False
        self.port = port

    async def work(self, bus: Bus, tasks: asyncio.TaskGroup) -> None:
        backend = Backend(self.database, bus)
        self._gauges = Gauges(backend)
        tasks.create_task(self._serve(backend, tasks))
        keep_figures(self.database, tasks)
        await bus.listen(subjects.logged("*"), backend.news.hear)
        await backend.outages.listen()
        await Subscribers(backend).listen(tasks)

    def unready(self) -> str | None:
        return "its requests to finish, before it exits" if self._stopping else super().unready()

    async def drain(self) -> None:
        self._stopping = True
        if self._drain:
            await self._drain()

    async def gauges(self) -> list[Reading]:
        return await self._gauges.read() if self._gauges else []

    async def _serve(self, backend: Backend, tasks: asyncio.TaskGroup) -> None:
        async def refresh() -> None:
            async with self.database.connection() as connection:
                await connection.execute("SELECT", timeout=3)
                await backend.catalogs.current(connection)

        callers, sso = Callers(self.database, self._admin_token, self._sso), None
        if self._sso:
            # Only an installation that uses it pays for loading the cryptography.
            from jobyard_overview.dashboard.single_sign_on import SingleSignOn

            sso = SingleSignOn(self._sso, callers, backend)
            tasks.create_task(sso.check())
        app = web_app(backend, callers, self.unready, sso)
        app.middlewares.insert(0, observing)
        draining = Draining(app)
        async with serving(app, self._host, self.port) as runner:
            self.port, self._drain = runner.addresses[0][1], partial(draining.drain, runner)
            log.info("listening on http://%s:%d", self._host, self.port)
            try:
                await repeat("reading the catalogs", refresh, 1)
            finally:
                backend.closing.set()
