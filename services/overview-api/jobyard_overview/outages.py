"""Whether NATS and the other shared services are there. Their replicas announce themselves every second."""

import time

from nats.aio.msg import Msg

from jobyard.bus import Bus
from jobyard.messages import subjects

SILENT_SECONDS = 5


class Outages:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._connections = bus, 0
        self._heard_at = dict.fromkeys(map(subjects.replicas, ("scheduler", "settings-service")), 0.0)

    async def listen(self) -> None:
        for subject in self._heard_at:
            await self._bus.listen(subject, self._hear)

    @property
    def of_jobs(self) -> str | None:
        """What keeps jobs from starting. Meanwhile nothing records that a server is lost."""
        if not self._bus.connected:
            return "NATS cannot be reached, so no job starts or ends, and nothing can be changed"
        if self._is_silent("scheduler"):
            return "no scheduler is answering, so no job starts or ends, and jobs cannot be acted on"
        return None

    @property
    def worst(self) -> str | None:
        if self.of_jobs or not self._is_silent("settings-service"):
            return self.of_jobs
        return (
            "no settings-service is answering, so nobody can sign in, or change settings, pauses, tasks"
            " or tokens. Jobs run as usual"
        )

    async def _hear(self, message: Msg) -> None:
        self._note_connection()
        self._heard_at[message.subject] = time.monotonic()

    def _is_silent(self, service: str) -> bool:
        self._note_connection()
        return time.monotonic() - self._heard_at[subjects.replicas(service)] > SILENT_SECONDS

    def _note_connection(self) -> None:
        """Silence counts only from when this service could hear."""
        if self._connections != self._bus.connections:
            self._connections = self._bus.connections
            self._heard_at = dict.fromkeys(self._heard_at, time.monotonic())
