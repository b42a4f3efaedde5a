"""How soon an app's concurrency limits and rate limits let jobs through."""

from collections.abc import Iterator, Sequence
from math import inf, isinf
from operator import itemgetter
from typing import NamedTuple

from asyncpg import Record

from jobyard_overview.waiting.crowds import Crowd, Facts, Outlook, count_visible, seconds_until
from jobyard_overview.waiting.openings import Flow, places_free_at, time_of_room
from jobyard_overview.waiting.workload import Workload
from jobyard_server.limits.kinds import Gate, rate_of
from jobyard_server.situation import Situation

# In jobs a second. Not infinity, which is multiplied by times that may be zero.
_UNLIMITED = 1e9


class _Places(NamedTuple):
    """A concurrency limit, and the jobs that have places under it."""

    most: int
    own: bool
    """It is the limit for one tenant."""
    running: list[Record]
    held: list[Record]


class Limits:
    def __init__(self, situation: Situation, app: str, workload: Workload) -> None:
        self._situation, self._workload, self._catalog = situation, workload, situation.catalogs[app]
        self._running_of_type = workload.running_by("type")

    def let_through(self, type: str, tenants: int) -> tuple[float, float]:
        """How many of a type's jobs its limits let start at once, and how many a second from then on."""
        if not (gates := self._situation.gates.get(self._catalog.app)):
            return inf, _UNLIMITED
        settings, seconds = self._catalog.types[type].settings, self._workload.seconds(type)
        for_all = gates.passage(type, None, None)
        at_once, rates = inf if for_all.reason == "paused" else for_all.room, [_UNLIMITED]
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

    def outlook(self, job: Facts, crowds: Sequence[Crowd]) -> Outlook:
        """At the slowest of its type's limits, behind the jobs that share that limit."""
        settings = self._catalog.types[job["type"]].settings
        crowds = [each for each in crowds if not each.in_lane]
        of_type = [each for each in crowds if each.type == job["type"]]
        outlooks = [
            self._under_concurrency(job, places, [each for each in of_type if each.own or not places.own])
            for places in self._places(job)
        ]
        if settings.limit:
            outlooks.append(self._under_rate(job, settings.limit, crowds))
        return max(outlooks, default=Outlook(0, count_visible(of_type)))

    def held_in_its_way(self, job: Facts) -> list[Record]:
        """The held jobs that have places under those of its concurrency limits that are full."""
        full = [each for each in self._places(job) if len(each.running) + len(each.held) >= each.most]
        return full[0].held if full else []

    def _places(self, job: Facts) -> Iterator[_Places]:
        """Under each of its type's concurrency limits, the wider first."""
        settings, workload = self._catalog.types[job["type"]].settings, self._workload
        for most, own in ((settings.concurrency, False), (settings.tenant_concurrency, True)):
            if most is not None:
                shared_by = itemgetter("type", "tenant") if own else itemgetter("type")
                running, held = (
                    [each for each in jobs if shared_by(each) == shared_by(job)]
                    for jobs in (workload.running, workload.held)
                )
                yield _Places(most, own, running, held)

    def _under_concurrency(self, job: Facts, places: _Places, sharing: Sequence[Crowd]) -> Outlook:
        ahead = round(sum(each.jobs for each in sharing))
        most, running = max(places.most - len(places.held), 0), places.running
        free_at = places_free_at(min(most, len(running) + ahead + 1), self._workload.ends_among(running))
        flow = Flow(ahead, 0, ahead, self._workload.seconds(job["type"]))
        return Outlook(time_of_room(free_at, [flow]), count_visible(sharing))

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
            return Outlook(inf, count_visible(sharing))
        tenant = (job["tenant"] or "") if per_tenant else None
        gate = Gate(("rate", limit, tenant), "rate_limit", rate.starts, rate.period)
        passage = self._situation.gates[job["app"]].through(gate)
        beyond, period = round(sum(each.jobs for each in sharing)) - passage.room, rate.period.total_seconds()
        opens = seconds_until(passage.until, self._situation.now)
        seconds = (period if isinf(opens) else opens) + beyond // rate.starts * period if beyond >= 0 else 0
        return Outlook(seconds, count_visible(sharing))
