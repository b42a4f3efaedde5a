"""For the overview: how many jobs wait, and which of them start next."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from asyncpg import Connection

from jobyard_overview.access import Caller
from jobyard_overview.waiting.buckets import FOREVER, Buckets
from jobyard_overview.waiting.census import MOST_COUNTED, Census, take_census
from jobyard_overview.waiting.distant import Rank
from jobyard_overview.waiting.facts import Facts, bucket_of, facts_of, read_facts, read_inbox
from jobyard_overview.waiting.forecast import Forecast
from jobyard_overview.waiting.pools import Pool
from jobyard_overview.waiting.simulation import Simulation, Start
from jobyard_server.database.statements import Statements
from jobyard_server.filters import Where
from jobyard_server.ordering.rotation import BucketKey, Position
from jobyard_server.situation import Situation

sql = Statements(__file__)


class Expected(NamedTuple):
    seconds: float
    job_id: int


@dataclass
class NextJobs:
    connection: Connection
    situation: Situation
    caller: Caller
    with_system: bool
    most: int
    waiting: int = 0
    has_more: bool = False
    """`waiting` is only as far as it has counted."""
    first: list[Expected] = field(default_factory=list)
    unserved: list[int] = field(default_factory=list)
    """For each app, the first job that no server can run."""

    async def read(self, apps: list[str], where: Where) -> None:
        [(read, self.waiting)] = await sql.count_inbox.filled(where=str(where)).rows(
            self.connection, apps=apps, most=MOST_COUNTED, **where.values
        )
        self.has_more = read == MOST_COUNTED
        inbox = await read_inbox(self.connection, apps, 10 * self.most) if self.waiting else []
        for app, census in (await take_census(self.connection, apps)).items():
            await self._add_app(census, [job for job in inbox if job["app"] == app and self._shows(job)])
        self.first = sorted(self.first, key=lambda each: each.seconds)[: self.most]

    def _shows(self, job: Facts) -> bool:
        return self.caller.sees_job(job) and (self.with_system or not job["system"])

    async def _add_app(self, census: Census, inbox: list[Facts]) -> None:
        shown = {kind: jobs for kind, jobs in census.waiting.items() if self.with_system or not kind.system}
        own: dict[BucketKey, Position] = {}
        sizes, before = Counter[BucketKey](), self.waiting
        if (tenants := self.caller.token.tenants) is None:
            self.waiting += sum(shown.values())
        elif shown:
            own, sizes = await self._count_own(census, tenants)
        if self.waiting == before and not inbox:
            return
        forecast = await Forecast.read(self.connection, self.situation, census)
        heads = own if tenants else {**forecast.coming, **forecast.due.positions}
        simulation, is_sample = await forecast.simulation(own), bool(forecast.due.with_more)
        played = await self._play(simulation, inbox, is_sample=is_sample and bool(tenants))
        starts = {job["id"]: seconds for seconds, job, _ in played}
        if len(starts) < self.most or (tenants and is_sample):
            starts |= await self._without_server(forecast, own, inbox)
            jobs = [*await self._first_in(forecast.buckets, heads), *inbox[: self.most]]
            await self._add_distant(forecast, simulation, starts, jobs, sizes)
        if len(starts) < self.most and census.held:
            starts |= {job["id"]: inf for job in await self._held(census.app) if job["id"] not in starts}
        self.first += (Expected(seconds, job_id) for job_id, seconds in starts.items())
        await self._add_unserved(forecast, heads, inbox)

    async def _count_own(
        self, census: Census, tenants: list[str]
    ) -> tuple[dict[BucketKey, Position], Counter[BucketKey]]:
        """Returns these tenants' buckets, and their sizes."""
        buckets, sizes = Buckets(self.connection, census.app, self.situation.now), Counter[BucketKey]()
        heads = await buckets.of_tenants(census.ready + census.timed, tenants, FOREVER)
        self.has_more |= bool(heads.with_more)
        for size in await buckets.sizes(heads.positions, only_due=False):
            if self.with_system or not size.system:
                sizes[size.key] += size.jobs
                self.has_more |= size.has_more
        self.waiting += sizes.total()
        if census.held:
            [(read, jobs)] = await sql.count_held.rows(
                self.connection,
                app=census.app,
                tenants=tenants,
                with_system=self.with_system,
                most=MOST_COUNTED,
            )
            self.waiting, self.has_more = self.waiting + jobs, self.has_more or read == MOST_COUNTED
        return heads.positions, sizes

    async def _play(
        self, simulation: Simulation, inbox: list[Facts], *, is_sample: bool = False
    ) -> list[Start]:
        """The first starts of the jobs to show."""
        for job in inbox[: self.most]:
            simulation.add(job, job["due_at"])
        starts = []
        async for start in simulation.starts(is_sample=is_sample):
            if self._shows(start.job):
                starts.append(start)
                if len(starts) == self.most:
                    break
        return starts

    async def _first_in(self, buckets: Buckets, heads: dict[BucketKey, Position]) -> list[Facts]:
        def order(key: BucketKey) -> tuple[bool, int, Position]:
            return heads[key][0] > self.situation.now, key.priority, heads[key]

        first = {key: heads[key] for key in sorted(heads, key=order)[: 2 * self.most]}
        found = await buckets.first_jobs(first, min(5 * self.most // (len(first) or 1) + 1, 2 * self.most))
        jobs: list[Facts] = [job for jobs in found for job in jobs if self._shows(job)]
        await self.situation.read_starts(self.connection, jobs)
        return sorted(jobs, key=lambda job: (job["priority"], job["due_at"], job["id"]))

    async def _without_server(
        self, forecast: Forecast, own: dict[BucketKey, Position], inbox: list[Facts]
    ) -> dict[int, float]:
        """The jobs that no server takes, in the order in which one would."""
        kinds = (facts_of(forecast.census.app, BucketKey(*kind[:5], "", "")) for kind in forecast.census.due)
        if all(map(forecast.is_taken, kinds)):
            return {}
        simulation = await forecast.simulation(own, [Pool(self.situation, None, 1)])
        played = await self._play(simulation, inbox, is_sample=True)
        return {job["id"]: forecast.earliest(job) for _, job, _ in played if not forecast.is_taken(job)}

    async def _add_distant(
        self,
        forecast: Forecast,
        simulation: Simulation,
        starts: dict[int, float],
        jobs: list[Facts],
        sizes: Counter[BucketKey],
    ) -> None:
        """Those that the simulation has not reached, or has reached too soon because it had only a sample."""
        in_tenant, in_bucket, of_tenant = Counter[object](), Counter[object](), Counter[object]()
        for key, size in sizes.items():
            of_tenant[key.tenant, key.priority] += size
        for job in jobs:
            sender = (key := bucket_of(job)).tenant, key.priority
            rank = Rank(in_tenant[sender], max(of_tenant[sender], in_tenant[sender] + 1), in_bucket[key])
            in_tenant[sender] += 1
            in_bucket[key] += 1
            if job["id"] in starts and not (sizes and forecast.is_sampled(key.priority)):
                continue
            seconds = forecast.earliest(job)
            if seconds < inf and forecast.is_taken(job):
                may_start = (simulation.is_cut_off or job["id"] in starts) and rank.earlier <= self.most
                later = await forecast.distant.seconds(job, rank) if may_start else inf
                seconds = max(seconds, starts.get(job["id"], simulation.seconds), later)
            starts[job["id"]] = seconds

    async def _held(self, app: str) -> list[Facts]:
        tenants, ids = self.caller.token.tenants, list[int]()
        statement = sql.held.filled(of_tenant="coalesce(tenant, '') = $tenant" if tenants else "true")
        for tenant in tenants or [""]:
            if len(ids) < self.most:
                ids += (
                    row["id"]
                    for row in await statement.rows(self.connection, app=app, tenant=tenant, most=self.most)
                )
        return [job for job in await read_facts(self.connection, sorted(ids)) if self._shows(job)]

    async def _add_unserved(
        self, forecast: Forecast, heads: dict[BucketKey, Position], inbox: list[Facts]
    ) -> None:
        situation, app = self.situation, forecast.census.app
        arriving = [(bucket_of(each), (each["due_at"], each["id"])) for each in inbox]
        unserved = sorted(
            (key.priority, position)
            for key, position in [*heads.items(), *arriving]
            if position[0] <= situation.now
            and not forecast.is_taken(job := facts_of(app, key))
            and situation.passage(job).room
        )
        for each in await read_facts(self.connection, [job_id for _, (_, job_id) in unserved[:20]]):
            if self._shows(each) and situation.reason(each) == "no_server":
                self.unserved.append(each["id"])
                return
