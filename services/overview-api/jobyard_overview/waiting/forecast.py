"""When a job will start, given the jobs before it. Times are seconds from now; infinity is never."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from math import inf, isinf
from typing import Any, NamedTuple

from asyncpg import Record

from jobyard.messages.settings import SYSTEM
from jobyard.service.gates import rate_of
from jobyard.service.situation import Situation
from jobyard_overview.waiting.openings import Flow, time_of_room
from jobyard_overview.waiting.workload import Workload

Facts = Record | Mapping[str, Any]
_Kind = tuple[str, int, bool]
"""What decides which servers take a job: its type, its slots, and whether it needs the newest release."""


class Crowd(NamedTuple):
    """Waiting jobs of one kind that go before a job, as far as their gates and lanes let them."""

    type: str
    queue: str | None
    slots: int
    newest_only: bool
    in_lane: bool
    """They are behind others in their lanes."""
    own: bool
    """They are of the job's tenant."""
    visible: bool
    jobs: float
    tenants: int


class Outlook(NamedTuple):
    seconds: float
    ahead: int
    """Of the jobs that the caller may see."""


class Forecast:
    """For one app."""

    def __init__(self, situation: Situation, app: str, workload: Workload) -> None:
        self.situation, self.workload, self._catalog = situation, workload, situation.catalogs[app]
        self.ends = {job["id"]: workload.left(job) for job in workload.running}
        """Of the running jobs."""
        self._running_of_type = workload.running_by("type")
        self._running_in_queue = workload.running_by("queue")
        # A list asks these again for each of its jobs.
        self._servers, self._share = cache(self._servers_of), cache(self._share_of)
        self._is_paused, self._limits = cache(self._check_paused), cache(self._let_through)
        self._free_at = cache(self._slots_free_at)

    def start(self, job: Facts, crowds: Sequence[Crowd], released: float = 0) -> Outlook:
        """`released` is when its lane and its dependencies let it go."""
        at_gate = self._through_gates(job, crowds)
        in_line = self._through_line(job, crowds)
        gates = self.situation.gates.get(job["app"])
        pause = gates.pause(job["type"], job["queue"]) if gates else None
        resumes = self.until(pause.until) if pause and not pause.room else 0
        is_held = job["paused"] or (job["reason"] in ("unknown", "rate_limit") and not job["due_at"])
        due = inf if is_held else self.until(job["due_at"] or job["run_at"] or job["created_at"])
        # Executors may be scaled to zero until it is due.
        line_seconds = 0 if due > 0 and not self.servers_for(job) else in_line.seconds
        seconds = max(released, due, resumes + max(at_gate.seconds, line_seconds))
        return Outlook(seconds, in_line.ahead if self.situation.passage(job).room else at_gate.ahead)

    def step_in_lane(self, type: str, starts_an_hour: int | None) -> float:
        """From one start in a lane to the next."""
        return max(self.workload.seconds(type), _spacing(starts_an_hour))

    def end_of_running(self, job_id: int, starts_an_hour: int | None) -> float:
        """When the next job of its lane may start."""
        elapsed = next((job["elapsed"] for job in self.workload.running if job["id"] == job_id), 0)
        return max(self.ends.get(job_id, 0), _spacing(starts_an_hour) - elapsed)

    def until(self, time: datetime | None) -> float:
        return max((time - self.situation.now).total_seconds(), 0) if time else inf

    def time_at(self, seconds: float) -> datetime | None:
        furthest = (datetime.max.replace(tzinfo=self.situation.now.tzinfo) - self.situation.now).days * 86400
        return self.situation.now + timedelta(seconds=seconds) if seconds < furthest else None

    def servers_for(self, job: Facts) -> dict[str, int]:
        """The slots of each server that takes such a job."""
        return self._servers(_kind(job))

    def _through_line(self, job: Facts, crowds: Sequence[Crowd]) -> Outlook:
        if job["app"] == SYSTEM:
            return Outlook(0, 0)
        servers = self.servers_for(job)
        if not (servers and job["slots"]):
            return Outlook(0 if servers else inf, _count(each for each in crowds if not each.in_lane))
        flows = self._flows(job, crowds)
        free_at = self._free_at(_kind(job))
        everything = [flow for flow, _ in flows] + self._overtakers(job, crowds)
        seconds = time_of_room(free_at, everything, max(job["slots"], 1))
        by_then = min(seconds, 86400)
        return Outlook(seconds, round(sum(flow.jobs_by(by_then) * visible for flow, visible in flows)))

    def _slots_free_at(self, kind: _Kind) -> list[float]:
        servers = self._servers(kind)
        running = (job for job in self.workload.running if job["server_id"] in servers)
        return _places(
            sum(servers.values()), [self.ends[job["id"]] for job in running for _ in range(job["slots"])]
        )

    def _flows(self, job: Facts, crowds: Sequence[Crowd]) -> list[tuple[Flow, float]]:
        """What wants the job's servers, each with the share of it that the caller may see."""
        kind, lanes = _kind(job), Counter(self._running_in_queue)
        alike: defaultdict[tuple[str, str | None], list[Crowd]] = defaultdict(list)
        for crowd in crowds:
            is_paused = self._is_paused(crowd.type, crowd.queue)
            if crowd.slots and (not is_paused or (crowd.type, crowd.queue) == (job["type"], job["queue"])):
                alike[crowd.type, crowd.queue if crowd.in_lane else None].append(crowd)
                if crowd.queue and not crowd.in_lane:
                    lanes[crowd.queue] += round(crowd.jobs)
        flows = []
        for (type, queue), members in alike.items():
            seconds, jobs = self.workload.seconds(type), sum(each.jobs for each in members)
            here = sum(
                each.jobs * self._share(kind, (each.type, each.slots, each.newest_only)) for each in members
            )
            at_once, per_second = self._limits(type, sum(each.tenants for each in members))
            if queue:
                at_once, per_second = 0, min(per_second, lanes[queue] / seconds)
            flow = Flow(at_once, per_second, here, seconds, max(members[0].slots, 1))
            flows.append((flow, sum(each.jobs for each in members if each.visible) / (jobs or 1)))
        return flows

    def _overtakers(self, job: Facts, crowds: Sequence[Crowd]) -> list[Flow]:
        """Jobs yet to come that will pass it: more urgent ones, and other tenants' in the rotation."""

        def flows(rates: dict[str, float], most: float) -> list[Flow]:
            total = sum(rates.values())
            return [
                Flow(0, rate * share, most * rate / total, self.workload.seconds(type))
                for type, rate in rates.items()
                if (share := self._share(_kind(job), (type, 1, False)))
            ]

        urgent = flows(self.workload.arrivals.more_urgent_than(job["priority"]), inf)
        rounds = sum(each.jobs for each in crowds if each.own and not each.in_lane)
        if not (rounds and self._catalog.settings.fair):
            return urgent
        rates, tenants = self.workload.arrivals.of_other_tenants(job["priority"], job["tenant"])
        unused_turns = tenants * rounds - sum(each.jobs for each in crowds if not each.own)
        return urgent + flows(rates, max(unused_turns, 0))

    def _share_of(self, kind: _Kind, other: _Kind) -> float:
        """How much of the other kind of job goes to this kind's servers."""
        own, theirs = self._servers(kind), self._servers(other)
        return sum(slots for server, slots in theirs.items() if server in own) / (sum(theirs.values()) or 1)

    def _servers_of(self, kind: _Kind) -> dict[str, int]:
        job = dict(zip(("type", "slots", "newest_only"), kind, strict=True), app=self._catalog.app)
        return {
            each["id"]: each["slots"] for each in self.situation.servers if self.situation.takes(each, job)
        }

    def _check_paused(self, type: str, queue: str | None) -> bool:
        gates = self.situation.gates.get(self._catalog.app)
        return gates is not None and not gates.pause(type, queue).room

    def _let_through(self, type: str, tenants: int) -> tuple[float, float]:
        """How many of a type's jobs its limits let start at once, and how many a second from then on."""
        if not (gates := self.situation.gates.get(self._catalog.app)):
            return inf, 1e9
        settings, seconds = self._catalog.types[type].settings, self.workload.seconds(type)
        for_all = gates.for_all(type, None)
        at_once, rates = inf if for_all.reason == "paused" else for_all.room, [1e9]
        if settings.concurrency is not None:
            rates.append(settings.concurrency / seconds)
        if settings.tenant_concurrency is not None:
            places = settings.tenant_concurrency * tenants
            at_once = min(at_once, max(places - self._running_of_type[type], 0))
            rates.append(places / seconds)
        if settings.limit and (rate := rate_of(self._catalog, settings.limit)):
            starts = rate.starts * (
                tenants if self._catalog.limits[settings.limit].settings.per_tenant else 1
            )
            at_once = min(at_once, starts)
            rates.append(starts / rate.period.total_seconds())
        return at_once, min(rates)

    def _through_gates(self, job: Facts, crowds: Sequence[Crowd]) -> Outlook:
        """At the slowest of its type's limits, behind the jobs that share that limit."""
        settings = self._catalog.types[job["type"]].settings
        crowds = [each for each in crowds if not each.in_lane]
        of_type = [each for each in crowds if each.type == job["type"]]
        running = [each for each in self.workload.running if each["type"] == job["type"]]
        outlooks = []
        if settings.concurrency is not None:
            outlooks.append(self._under_concurrency(job, settings.concurrency, running, of_type))
        if settings.tenant_concurrency is not None:
            running = [each for each in running if each["tenant"] == job["tenant"]]
            own = [each for each in of_type if each.own]
            outlooks.append(self._under_concurrency(job, settings.tenant_concurrency, running, own))
        if settings.limit:
            outlooks.append(self._under_rate(job, settings.limit, crowds))
        return max(outlooks, default=Outlook(0, _count(of_type)))

    def _under_concurrency(
        self, job: Facts, most: int, running: Sequence[Facts], sharing: Sequence[Crowd]
    ) -> Outlook:
        ahead = round(sum(each.jobs for each in sharing))
        free_at = _places(min(most, len(running) + ahead + 1), [self.ends[each["id"]] for each in running])
        flow = Flow(ahead, 0, ahead, self.workload.seconds(job["type"]))
        return Outlook(time_of_room(free_at, [flow]), _count(sharing))

    def _under_rate(self, job: Facts, limit: str, crowds: Sequence[Crowd]) -> Outlook:
        if not (rate := rate_of(self._catalog, limit)):
            return Outlook(0, 0)
        per_tenant = self._catalog.limits[limit].settings.per_tenant
        sharing = [
            each
            for each in crowds
            if self._catalog.types[each.type].settings.limit == limit and (each.own or not per_tenant)
        ]
        if not rate.starts:
            return Outlook(inf, _count(sharing))
        tenant = (job["tenant"] or "") if per_tenant else None
        passage = self.situation.starts[job["app"]].passage(limit, tenant, rate, self.situation.now)
        beyond, period = round(sum(each.jobs for each in sharing)) - passage.room, rate.period.total_seconds()
        opens = self.until(passage.until)
        seconds = (period if isinf(opens) else opens) + beyond // rate.starts * period if beyond >= 0 else 0
        return Outlook(seconds, _count(sharing))


def _kind(job: Facts) -> _Kind:
    return job["type"], job["slots"], job["newest_only"]


def _spacing(starts_an_hour: int | None) -> float:
    return 0 if starts_an_hour is None else 3600 / starts_an_hour if starts_an_hour else inf


def _places(count: int, busy_until: list[float]) -> list[float]:
    """When each place comes free. If too many are busy, the first to end free none."""
    return sorted([0.0] * count + busy_until)[len(busy_until) :]


def _count(crowds: Iterable[Crowd]) -> int:
    return round(sum(each.jobs for each in crowds if each.visible))
