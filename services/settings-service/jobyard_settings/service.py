"""Puts the settings-service together."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from asyncpg import Connection
from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.errors import Invalid
from jobyard.messages import subjects
from jobyard.messages.changes import (
    ChangeSettings,
    CreateQueue,
    DeleteQueue,
    DeleteTask,
    DeleteTenant,
    Edit,
    Perishable,
    SaveTask,
    SetPause,
)
from jobyard.messages.codec import decode
from jobyard.messages.declarations import Declaration
from jobyard.messages.settings import SYSTEM
from jobyard.messages.tokens import BeginSession, CreateToken, EndSession, RevokeToken
from jobyard_server.catalog.loading import Catalogs
from jobyard_server.catalog.system_app import SYSTEM_DECLARATION
from jobyard_server.database.pool import Lock
from jobyard_server.runtime.loops import repeat
from jobyard_server.runtime.replicas import Replicas
from jobyard_server.runtime.requests import answering
from jobyard_server.runtime.storing import StoringService
from jobyard_server.telemetry.metrics import Counter
from jobyard_settings import releases, replies, sessions, tokens
from jobyard_settings.overrides import change_settings
from jobyard_settings.queues import create_queue, delete_queue, set_pause
from jobyard_settings.saving import Save, saving
from jobyard_settings.tasks import delete_task, save_task
from jobyard_settings.tenants import delete_tenant

R = TypeVar("R")
E = TypeVar("E", bound=Edit)

_DECLARATIONS = Counter("jobyard.declarations", "{declaration}", "Times that code declared its app", "app")


class SettingsService(StoringService):
    name = "settings-service"

    def __init__(self, database_url: str, nats_url: str, admin_token: str | None) -> None:
        super().__init__(database_url, nats_url)
        self._admin_token = admin_token
        self._catalogs = Catalogs()
        self._settled_in = False

    def unready(self) -> str | None:
        return super().unready() or (None if self._settled_in else "PostgreSQL")

    async def work(self, bus: Bus, tasks: asyncio.TaskGroup) -> None:
        handlers: dict[str, Callable[[str, Msg], Awaitable[object]]] = {
            subjects.settings("*", "declare"): partial(self._declare, bus, False),
            subjects.settings("*", "register"): partial(self._declare, bus, True),
            subjects.settings("*", "change"): partial(self._save, bus, ChangeSettings, change_settings),
            subjects.settings("*", "save_task"): partial(self._save, bus, SaveTask, save_task),
            subjects.settings("*", "delete_task"): partial(self._save, bus, DeleteTask, delete_task),
            subjects.settings("*", "create_queue"): partial(self._save, bus, CreateQueue, create_queue),
            subjects.settings("*", "delete_queue"): partial(self._save, bus, DeleteQueue, delete_queue),
            subjects.settings("*", "set_pause"): partial(self._save, bus, SetPause, set_pause),
            subjects.settings("*", "delete_tenant"): partial(self._save, bus, DeleteTenant, delete_tenant),
            subjects.settings(SYSTEM, "create_token"): self._create_token,
            subjects.settings(SYSTEM, "revoke_token"): self._revoke_token,
            subjects.settings(SYSTEM, "begin_session"): self._begin_session,
            subjects.settings(SYSTEM, "end_session"): self._end_session,
        }
        tasks.create_task(repeat("following deploys", self._round, 0.5))
        listeners = {subject: answering(bus, handle) for subject, handle in handlers.items()}
        await Replicas(bus, self.name, listeners, tasks).join()

    async def _round(self) -> None:
        if not self._settled_in:
            await tokens.set_first_admin(self.database, self._admin_token)
            await releases.declare(self.database, SYSTEM, SYSTEM_DECLARATION)
            self._settled_in = True
        await releases.follow_servers(self.database)

    async def _declare(self, bus: Bus, ahead: bool, app: str, message: Msg) -> bool:
        declaration = Declaration.unpack(message.data)
        if app == SYSTEM:
            raise Invalid(f'the app "{SYSTEM}" is Jobyard\'s own: choose another name')
        await releases.declare(self.database, app, declaration, ahead=ahead)
        _DECLARATIONS.add((app,))
        await bus.publish(subjects.wake(app))
        return True

    async def _save(
        self, bus: Bus, kind: type[E], apply: Callable[[Save, E], Awaitable[object]], app: str, message: Msg
    ) -> object:
        edit = decode(message.data, kind)
        is_dry_run = isinstance(edit, ChangeSettings) and edit.dry_run
        identity = None if is_dry_run else (message.subject, edit.by, edit.key)

        async def carry_out() -> object:
            async with saving(connection, self._catalogs, app, edit) as save:
                return await apply(save, edit) or True

        async with self.database.locked(Lock.APP, app) as connection:
            answer = await replies.once(connection, identity, edit.deadline, carry_out)
        await bus.publish(subjects.wake(app))
        return answer

    async def _create_token(self, _: str, message: Msg) -> object:
        request = decode(message.data, CreateToken)
        return await self._once("tokens", (message.subject, request.hash), tokens.create, request)

    async def _revoke_token(self, _: str, message: Msg) -> object:
        request = decode(message.data, RevokeToken)
        identity = (message.subject, request.by, request.key) if request.key else None
        return await self._once("tokens", identity, tokens.revoke, request)

    async def _begin_session(self, _: str, message: Msg) -> object:
        request = decode(message.data, BeginSession)
        return await self._once("sessions", (message.subject, request.hash), sessions.begin, request)

    async def _once(
        self,
        lock: str,
        identity: tuple[str, ...] | None,
        carry_out: Callable[[Connection, R], Awaitable[object]],
        request: R,
    ) -> object:
        deadline = request.deadline if isinstance(request, Perishable) else None
        async with self.database.locked(Lock.REQUEST, lock) as connection:
            return await replies.once(connection, identity, deadline, partial(carry_out, connection, request))

    async def _end_session(self, _: str, message: Msg) -> bool:
        await sessions.end(self.database, decode(message.data, EndSession))
        return True
