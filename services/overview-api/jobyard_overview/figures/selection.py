"""Which jobs and which span of time a request for figures is about, within its caller's scope."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from asyncpg import Connection

from jobyard.errors import NotFound
from jobyard.messages.figures import FiguresQuery, Rollout
from jobyard.names import unknown
from jobyard_overview.access import Caller
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where

sql = Statements(__file__)

_EPOCH = datetime.fromtimestamp(0, UTC)
_MOST_ROLLOUTS = 200


@dataclass
class Selection:
    connection: Connection
    now: datetime
    hours: int
    apps: list[str]
    types: dict[tuple[str, str], list[str]]
    """By app and name, in order: each type's own name and its aliases, under which jobs are stored."""
    is_one_type: bool
    tenants: list[str] | None
    """None stands for all jobs, with a tenant or not."""
    system: bool

    @classmethod
    async def of(
        cls, connection: Connection, caller: Caller, catalogs: dict[str, Catalog], query: FiguresQuery
    ) -> "Selection":
        if query.app and query.app not in catalogs:
            raise NotFound(unknown("app", query.app, catalogs))
        apps, system = [query.app] if query.app else sorted(catalogs), query.system and caller.is_admin
        types = {
            (app, name): [name, *catalogs[app].aliases_of(name)]
            for app in apps
            for name, each in sorted(catalogs[app].types.items())
            if (system or not each.settings.system) and (not each.alias_of or name == query.type)
        }
        if query.type:
            if query.type not in (names := {name for _, name in types}):
                raise NotFound(unknown("type", query.type, names))
            types = {each: types[each] for each in types if each[1] == query.type}
            apps = [app for app, _ in types]
        if query.tenant:
            caller.tenant_meant(query.tenant)
        tenants = [query.tenant] if query.tenant else caller.token.tenants
        now = await connection.fetchval("SELECT now()")
        return cls(connection, now, query.hours, apps, types, bool(query.type), tenants, system)

    @property
    def period(self) -> timedelta:
        """As long as the stored periods of that age, which `jobyard.period_of` gives."""
        return timedelta(minutes=5) if self.hours == 1 else timedelta(hours=1 if self.hours <= 24 else 6)

    @property
    def since(self) -> datetime:
        start = self.now - timedelta(hours=self.hours)
        return start - (start - _EPOCH) % self.period

    @property
    def starts(self) -> list[datetime]:
        since, period = self.since, self.period
        return [since + period * number for number in range((self.now - since) // period + 1)]

    @property
    def names(self) -> list[str]:
        return [name for names in self.types.values() for name in names]

    def of_apps(self) -> Where:
        """For any table with the columns `app` and `system`."""
        where = Where().one_of("app", self.apps)
        return where if self.system else where.add("NOT system")

    def jobs(self) -> Where:
        where = self.of_apps()
        if self.is_one_type:
            where.one_of("type", self.names)
        return where if self.tenants is None else where.one_of("tenant", self.tenants)

    async def rollouts(self, apps: list[str]) -> list[Rollout]:
        """Oldest first."""
        rows = await sql.rollouts.rows(self.connection, apps=apps, since=self.since, most=_MOST_ROLLOUTS)
        return [Rollout(*row) for row in reversed(rows)]
