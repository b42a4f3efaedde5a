"""Reads catalogs from the database."""

import asyncio

from asyncpg import Connection

from jobyard.messages.settings import SystemSettings
from jobyard_server.catalog.catalog import Catalog, Stamp
from jobyard_server.database.epoch import EPOCH
from jobyard_server.database.statements import Statements

sql = Statements(__file__, epoch=EPOCH)


async def catch_up(connection: Connection, catalog: Catalog, stamp: Stamp) -> set[int]:
    """Brings the catalog to the app's version, reading only what changed. Returns the tasks affected."""
    if stamp == catalog.stamp:
        return set()
    # A lower version means that the database has been restored.
    since = catalog.version if stamp.epoch == catalog.stamp.epoch and stamp.version > catalog.version else 0
    rows = await sql.changed_definitions.rows(connection, app=catalog.app, since=since)
    releases = await sql.other_releases.rows(connection, app=catalog.app, known=list(catalog.releases))
    forgotten = set() if since else catalog.forget_all()
    for release, types, version, rank in releases:
        catalog.releases[release] = frozenset(types)
        catalog.release_ages[release] = {"version": version, "rank": rank}
    catalog.stamp, catalog.gates_revision = stamp, catalog.gates_revision + bool(releases)
    return forgotten | catalog.apply([dict(row) for row in rows])


async def app_stamps(connection: Connection) -> dict[str, Stamp]:
    return {row["name"]: Stamp(row["epoch"], row["version"]) for row in await sql.apps.rows(connection)}


async def system_settings(connection: Connection, catalog: Catalog) -> SystemSettings | None:
    """Brings the catalog of the app `system` up to date. None if its stored settings are invalid.

    Nothing may be deleted then, since a default retention can be shorter than the one that was set.
    """
    if stamp := (await app_stamps(connection)).get(catalog.app):
        await catch_up(connection, catalog, stamp)
    settings = catalog.settings
    return settings if isinstance(settings, SystemSettings) and not catalog.own.problem else None


class Catalogs:
    """Every app's catalog, each as fresh as the call that asks for it."""

    def __init__(self) -> None:
        self._catalogs: dict[str, Catalog] = {}
        self._loading = asyncio.Lock()

    async def current(self, connection: Connection) -> dict[str, Catalog]:
        """Call it before any snapshot is taken, or the catalogs may be set back to that moment."""
        if await app_stamps(connection) != {app: each.stamp for app, each in self._catalogs.items()}:
            async with self._loading:
                stamps = await app_stamps(connection)
                for app, stamp in stamps.items():
                    catalog = self._catalogs.get(app) or Catalog(app)
                    await catch_up(connection, catalog, stamp)
                    self._catalogs[app] = catalog
                self._catalogs = {app: self._catalogs[app] for app in stamps}
        return dict(self._catalogs)
