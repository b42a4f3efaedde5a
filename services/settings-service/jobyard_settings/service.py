"""Puts the settings-service together."""

import asyncio

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.loops import repeat
from jobyard.messages import subjects
from jobyard.messages.codec import decode
from jobyard.messages.declarations import Declaration
from jobyard.messages.tokens import CreateToken, RevokeToken, Token
from jobyard.service.requests import answering
from jobyard.service.storing import StoringService
from jobyard_settings import releases, tokens


class SettingsService(StoringService):
    name = "settings-service"

    def __init__(self, database_url: str, nats_url: str, admin_token: str | None) -> None:
        super().__init__(database_url, nats_url)
        self._admin_token_to_store = admin_token

    async def work(self, bus: Bus, tasks: asyncio.TaskGroup) -> None:
        for subject, handle in (
            (subjects.settings("*", "declare"), self._declare),
            (subjects.settings("system", "create_token"), self._create_token),
            (subjects.settings("system", "revoke_token"), self._revoke_token),
        ):
            await bus.listen(subject, answering(bus, handle), queue="settings-services")
        tasks.create_task(repeat("following deploys", self._round, 0.5))

    async def _round(self) -> None:
        if self._admin_token_to_store:
            await tokens.store_first_admin(self.database, self._admin_token_to_store)
            self._admin_token_to_store = None
        await releases.follow_servers(self.database)

    async def _declare(self, app: str, message: Msg) -> bool:
        await releases.declare(self.database, app, Declaration.unpack(message.data))
        return True

    async def _create_token(self, _: str, message: Msg) -> Token:
        return await tokens.create(self.database, decode(message.data, CreateToken))

    async def _revoke_token(self, _: str, message: Msg) -> bool:
        await tokens.revoke(self.database, decode(message.data, RevokeToken))
        return True
