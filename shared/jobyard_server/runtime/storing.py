"""The frame of the services that use both PostgreSQL and NATS."""

import asyncio
from abc import ABC, abstractmethod

from jobyard.bus import Bus
from jobyard.errors import JobyardError
from jobyard_server.database.check import check_while_in_trouble
from jobyard_server.database.pool import Database
from jobyard_server.database.sentinel import stand_guard
from jobyard_server.runtime.process import Service


class StoringService(Service, ABC):
    def __init__(
        self, database_url: str, nats_url: str, patience: float = 8, *, by_index: bool = False
    ) -> None:
        self.database = Database(database_url, f"jobyard {self.name}", patience=patience, by_index=by_index)
        self._nats_url = nats_url
        self._bus: Bus | None = None

    @abstractmethod
    async def work(self, bus: Bus, tasks: asyncio.TaskGroup) -> None:
        """Subscribes, and starts the service's loops. One must use the database every second or so."""

    async def run(self) -> None:
        try:
            async with Bus(self._nats_url, f"jobyard {self.name}") as bus, asyncio.TaskGroup() as tasks:
                tasks.create_task(stand_guard(self.database))
                tasks.create_task(check_while_in_trouble(self.database, bus))
                await self.work(bus, tasks)
                self._bus = bus
        except* JobyardError as errors:
            raise errors.exceptions[0] from None
        finally:
            self._bus = None
            self.database.close()

    def unready(self) -> str | None:
        if self.database.wrong_schema:
            return f"a schema that fits: {self.database.wrong_schema}"
        if complaint := self.database.health.complaint:
            return f"PostgreSQL ({complaint})"
        return None if self._bus and self._bus.connected else "NATS"
