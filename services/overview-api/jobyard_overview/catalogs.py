"""The apps' catalogs, each as fresh as the request that reads it."""

import asyncio

from asyncpg import Connection

from jobyard.service.catalog import Catalog, app_versions


class Catalogs:
    def __init__(self) -> None:
        self._catalogs: dict[str, Catalog] = {}
        self._loading = asyncio.Lock()

    async def current(self, connection: Connection) -> dict[str, Catalog]:
        versions = await app_versions(connection)
        if versions != {app: catalog.version for app, catalog in self._catalogs.items()}:
            async with self._loading:
                for app, version in (await app_versions(connection)).items():
                    catalog = self._catalogs.get(app) or Catalog(app)
                    await catalog.load(connection, version)
                    self._catalogs[app] = catalog
        return dict(self._catalogs)
