"""Reads what forecasts need to know about the line, all at one moment."""

from collections.abc import Sequence

from asyncpg import Connection, Record

from jobyard.service.filters import Where
from jobyard.service.situation import Situation
from jobyard.service.statements import Statements
from jobyard_overview.waiting.crowds import Crowd, Facts
from jobyard_overview.waiting.forecast import Forecast
from jobyard_overview.waiting.workload import Workload

sql = Statements(__file__)


class Line:
    def __init__(self, connection: Connection, situation: Situation) -> None:
        self.connection, self.situation = connection, situation
        self._forecasts: dict[str, Forecast] = {}

    async def forecast(self, app: str) -> Forecast:
        if app not in self._forecasts:
            workload = await Workload.read(self.connection, self.situation.catalogs[app])
            self._forecasts[app] = Forecast(self.situation, app, workload)
        return self._forecasts[app]

    async def facts(self, ids: list[int]) -> list[Record]:
        return await sql.facts.rows(self.connection, ids=ids)

    async def crowds_before(self, job: Facts, visible: Where) -> list[Crowd]:
        rows = await sql.crowds.filled(visible=str(visible)).rows(
            self.connection,
            **{name: job[name] for name in ("id", "app", "type", "priority", "tenant")},
            due_at=job["due_at"] or job["run_at"] or job["created_at"],
            **self.order(),
            **visible.values,
        )
        return [Crowd(*row) for row in rows]

    async def lane_rates(self, app: str, jobs: Sequence[Facts]) -> dict[tuple[str, str | None], int | None]:
        """The rate limits of these jobs' lanes, by queue and key."""
        queues = self.situation.catalogs[app].queues
        rates: dict[tuple[str, str | None], int | None] = {}
        for job in jobs:
            if queue := job["queue"]:
                rates[queue, job["key"]] = queues[queue].settings.rate_limit if queue in queues else None
        if rates:
            keys = [key or "" for _, key in rates]
            for queue, key, rate in await sql.lane_rates.rows(self.connection, app=app, keys=keys):
                rates[queue, key or None] = rate
        return rates

    def order(self) -> dict[str, list[str]]:
        """The apps that serve tenants in rotation, and the types and queues whose gates are shut.

        In `closed`, a type is written `app.type` and a queue `app..queue`.
        """
        catalogs, closed = self.situation.catalogs, []
        for app, gates in self.situation.gates.items():
            closed += [f"{app}.{type}" for type in catalogs[app].types if not gates.for_all(type, None).room]
            closed += [f"{app}..{queue}" for queue in catalogs[app].queues if not gates.pause("", queue).room]
        return {"fair": [app for app, each in catalogs.items() if each.settings.fair], "closed": closed}
