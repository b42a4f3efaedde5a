"""What a test can do in the same way to real services and to the simulation."""

from contextlib import AsyncExitStack

import asyncpg

from jobyard import App
from jobyard.messages import subjects
from tests.support import shop
from tests.support.api_user import ApiUser


class Driver(ApiUser, AsyncExitStack):
    """A subclass also has `bus`, `database_url`, `puppet` and `events`."""

    idle = None
    """`idle` holds open connections by who may use them, if they are kept from one test to the next."""

    async def register(self, app, verb="register"):
        self.push_async_callback(app.close)
        await self.bus.request(subjects.settings(app.name, verb), app.declaration().pack(), bool)

    async def connect(self):
        connection = await asyncpg.connect(self.database_url)
        self.callback(connection.terminate)
        return connection

    async def sql(self, query, *values):
        kept = [] if self.idle is None else self.idle[self.database_url]
        while kept and kept[-1].is_closed():
            kept.pop()
        connection = kept.pop() if kept else await asyncpg.connect(self.database_url)
        try:
            value = await connection.fetchval(query, *values)
        except BaseException:
            connection.terminate()
            raise
        if self.idle is None or connection.is_in_transaction():
            await connection.close()
        else:
            kept.append(connection)
        return value

    async def with_task(self, version=None, app_settings=None, **settings):
        """Declares the app `office` with the task `sync`, and returns it with a server for it."""
        app = App("office", version=version, **{"cycle": "50ms"} | (app_settings or {}))
        app.task(name="sync", **settings)(shop.echo.handler)
        app.job(name="report")(shop.add.handler)
        await self.register(app)
        return app, await self.puppet(app)

    async def runs(self, task="sync", app="office"):
        """Oldest first."""
        return (await self.get("/jobs", app=app, task=task, system="true", limit=1000))["items"][::-1]

    async def event_names(self, job):
        subject = str(getattr(job, "id", job))
        return [
            event["type"].rpartition(".")[2] for event in await self.events() if event["subject"] == subject
        ]
