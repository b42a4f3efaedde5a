"""A desk for every app that has been declared."""

from collections.abc import Callable, Iterator

from jobyard.errors import Invalid
from jobyard.names import unknown
from jobyard_scheduler.desk import Desk
from jobyard_server.catalog.catalog import HOW_TO_DECLARE
from jobyard_server.catalog.loading import app_stamps
from jobyard_server.database.pool import Database


class Desks:
    def __init__(self, database: Database, open_desk: Callable[[str], Desk]) -> None:
        self._database, self._open_desk = database, open_desk
        self._desks: dict[str, Desk] = {}

    def __iter__(self) -> Iterator[Desk]:
        return iter(list(self._desks.values()))

    async def refresh(self) -> None:
        async with self._database.connection() as connection:
            apps = await app_stamps(connection)
        for app in apps.keys() - self._desks.keys():
            self._desks[app] = self._open_desk(app)

    async def of(self, app: str) -> Desk:
        if app not in self._desks:
            await self.refresh()
        if app not in self._desks:
            raise Invalid(unknown("app", app, self._desks, HOW_TO_DECLARE))
        return self._desks[app]

    def wake(self, app: str) -> None:
        """An app without a desk gets one, and so a turn, at the next refresh."""
        if desk := self._desks.get(app):
            desk.wake.set()
