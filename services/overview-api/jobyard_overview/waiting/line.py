"""The front of the line: the jobs that will start next, and when."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from math import inf
from typing import Any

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

    async def front(self, where: Where, most: int) -> list[int]:
        """The ids of the first jobs that match."""
        statement = sql.front.filled(where=str(where))
        rows = await statement.rows(self.connection, most=most, **self._order(), **where.values)
        return list(dict.fromkeys(row["id"] for row in rows))

    async def facts(self, ids: list[int]) -> list[Record]:
        return await sql.facts.rows(self.connection, ids=ids)

    async def crowds_before(self, job: Facts, visible: Where) -> list[Crowd]:
        rows = await sql.crowds.filled(visible=str(visible)).rows(
            self.connection,
            **{name: job[name] for name in ("id", "app", "type", "priority", "tenant")},
            due_at=job["due_at"] or job["run_at"] or job["created_at"],
            **self._order(),
            **visible.values,
        )
        return [Crowd(*row) for row in rows]

    async def lane_rates(self, app: str, jobs: Sequence[Facts]) -> dict[tuple[str, str | None], int | None]:
        """The rate limits of these jobs' lanes, by queue and key."""
        queues = self.situation.catalogs[app].queues
        rates = {
            (job["queue"], job["key"]): queues[job["queue"]].settings.rate_limit
            if job["queue"] in queues
            else None
            for job in jobs
            if job["queue"]
        }
        keys = [key or "" for _, key in rates]
        for queue, key, rate in (
            await sql.lane_rates.rows(self.connection, app=app, keys=keys) if rates else ()
        ):
            rates[queue, key or None] = rate
        return rates

    async def expected_starts(self, front: list[int]) -> dict[int, datetime | None]:
        """`front` must leave out no job of its apps that goes before one that it holds."""
        jobs = [job for job in await self.facts(front) if job["app"] in self.situation.catalogs]
        starts: dict[int, datetime | None] = {}
        for app in {job["app"] for job in jobs}:
            starts |= await self._play_through(app, [job for job in jobs if job["app"] == app])
        return starts

    async def _play_through(self, app: str, jobs: list[Record]) -> dict[int, datetime | None]:
        forecast = await self.forecast(app)
        ends, starts = dict(forecast.ends), {}
        rates = await self.lane_rates(app, jobs)
        lanes = {
            lane: forecast.end_of_running(job["id"], rates[lane])
            for job in forecast.workload.running
            if (lane := (job["queue"], job["key"])) in rates
        }
        before: Counter[tuple[Any, ...]] = Counter()
        for job in jobs:
            lane = job["queue"], job["key"]
            released = max((ends.get(parent, inf) for parent in job["waits_for"]), default=0)
            if job["lane_role"] == "behind":
                released = max(released, lanes.get(lane, inf))
            crowds = [
                Crowd(type, queue, slots, newest_only, False, tenant == job["tenant"], True, count, 1)
                for (type, queue, slots, newest_only, tenant), count in before.items()
            ]
            start = forecast.start(job, crowds, released).seconds
            starts[job["id"]] = forecast.time_at(start)
            ends[job["id"]] = start + forecast.workload.seconds(job["type"])
            if job["queue"]:
                lanes[lane] = start + forecast.step_in_lane(job["type"], rates[lane])
            if job["due_at"] and job["due_at"] <= self.situation.now:
                before[tuple(job[name] for name in (*Crowd._fields[:4], "tenant"))] += 1
        return starts

    def _order(self) -> dict[str, list[str]]:
        """The apps that serve tenants in rotation, and the types and queues whose gates are shut."""
        catalogs, closed = self.situation.catalogs, []
        for app, gates in self.situation.gates.items():
            closed += [f"{app}.{type}" for type in catalogs[app].types if not gates.for_all(type, None).room]
            closed += [f"{app}..{queue}" for queue in catalogs[app].queues if not gates.pause("", queue).room]
        return {"fair": [app for app, each in catalogs.items() if each.settings.fair], "closed": closed}
