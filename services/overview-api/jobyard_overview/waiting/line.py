"""Reads what forecasts need to know about the line, all at one moment."""

from collections.abc import Sequence
from typing import NamedTuple

from asyncpg import Connection, Record

from jobyard_overview.waiting.forecast import Forecast
from jobyard_overview.waiting.outlook import Facts, JobsAhead
from jobyard_overview.waiting.workload import Workload
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where
from jobyard_server.situation import Situation

sql = Statements(__file__)


class LaneName(NamedTuple):
    queue: str
    tenant: str
    key: str


def lane_of(job: Facts) -> LaneName:
    return LaneName(job["queue"] or "", job["lane_tenant"] or "", job["key"] or "")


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

    async def jobs_ahead_of(self, job: Facts, visible: Where) -> list[JobsAhead]:
        rows = await sql.jobs_ahead.filled(visible=str(visible)).rows(
            self.connection,
            **{name: job[name] for name in ("id", "app", "type", "priority", "tenant", "gate_keys")},
            due_at=job["due_at"] or job["run_at"] or job["created_at"],
            **self.order(),
            **visible.values,
        )
        return [JobsAhead(*row) for row in rows]

    async def lane_rates(self, app: str, jobs: Sequence[Facts]) -> dict[LaneName, int | None]:
        """The rate limits of these jobs' lanes."""
        queues = self.situation.catalogs[app].queues
        rates: dict[LaneName, int | None] = {}
        for job in jobs:
            if queue := job["queue"]:
                rates[lane_of(job)] = queues[queue].settings.rate_limit if queue in queues else None
        if rates:
            for row in await sql.lane_rates.over(self.connection, list(rates), app=app):
                rates[LaneName(*row[:3])] = row["rate_limit"]
        return rates

    def order(self) -> dict[str, list[str]]:
        """The apps that serve tenants in rotation, and the types, queues and tenants whose gates are shut.

        In `closed`, a type is written `app.type`, a queue `app..queue` and a tenant `app...tenant`.
        """
        catalogs, closed = self.situation.catalogs, []
        for app, gates in self.situation.gates.items():
            closed += [
                f"{app}.{type}" for type in catalogs[app].types if not gates.passage(type, None, None).room
            ]
            closed += [f"{app}..{queue}" for queue in catalogs[app].queues if not gates.pause("", queue).room]
            closed += [
                f"{app}...{name}"
                for name, each in catalogs[app].tenants.items()
                if each.pause and each.pause.holds(gates.now)
            ]
        return {"fair": [app for app, each in catalogs.items() if each.settings.fair], "closed": closed}
