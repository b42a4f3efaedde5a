"""An app's definitions with the settings in force, as the scheduler and the API read them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from asyncpg import Connection, Record

from jobyard.errors import Invalid
from jobyard.messages.codec import convert
from jobyard.messages.settings import AppSettings, Settings, TypeSettings
from jobyard.names import unknown
from jobyard.service.statements import Statements

S = TypeVar("S", bound=Settings)

sql = Statements(__file__)

HOW_TO_DECLARE = "To declare it, start its executor or run `jobyard register`"


@dataclass(slots=True)
class Defined(Generic[S]):
    settings: S
    release: str | None = None
    args_schema: bytes | None = None


@dataclass
class Catalog:
    app: str
    version: int = 0
    settings: AppSettings = field(default_factory=AppSettings)
    types: dict[str, Defined[TypeSettings]] = field(default_factory=dict)
    releases: dict[str, frozenset[str]] = field(default_factory=dict)
    """The types that each release has."""

    def type(self, name: str) -> Defined[TypeSettings]:
        if name not in self.types:
            raise Invalid(unknown("type", name, self.types, HOW_TO_DECLARE))
        return self.types[name]

    def may_run(self, type: str, release: str, only: Collection[str] | None, *, newest_only: bool) -> bool:
        """Whether a server of this release, which takes `only` these types if any, may run such a job."""
        if type not in self.releases.get(release, ()) or (only is not None and type not in only):
            return False
        return not newest_only or release == self.types[type].release

    async def load(self, connection: Connection, version: int) -> None:
        """Catches up with the app's version, reading only what changed."""
        if version == self.version:
            return
        # A lower version means that the database has been restored.
        since = self.version if version > self.version else 0
        rows = await sql.changed_definitions.rows(connection, app=self.app, since=since)
        releases = await sql.other_releases.rows(connection, app=self.app, known=list(self.releases))
        for row in rows:
            if row["kind"] == "app":
                self.settings = _defined(row, AppSettings).settings
            else:
                self.types[row["name"]] = _defined(row, TypeSettings)
        self.releases.update((release, frozenset(types)) for release, types in releases)
        self.version = version


def _defined(row: Record, kind: type[S]) -> Defined[S]:
    return Defined(convert(row["defaults"] | row["overrides"], kind), row["release"], row["args_schema"])


async def app_versions(connection: Connection) -> dict[str, int]:
    return {row["name"]: row["version"] for row in await sql.apps.rows(connection)}
