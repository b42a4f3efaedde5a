"""Gates say how many jobs may start now. Pauses and limits are gates: they close buckets, and rewrite no job.

The scheduler claims by them, and the API explains by them.
"""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from jobyard.rates import Rate, parse_rate
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined

# A handler begins a little after its start is recorded, and not always by the same amount.
SLACK = timedelta(milliseconds=25)


class Passage(NamedTuple):
    """`reason` names the tightest gate. `until` says when to ask again, if time will open it."""

    room: int
    reason: str | None = None
    until: datetime | None = None


OPEN = Passage(10**9)


class Start(NamedTuple):
    limit: str
    tenant: str
    at: datetime
    jobs: int


@dataclass
class _Window:
    starts: deque[Start] = field(default_factory=deque)
    total: int = 0


class Starts:
    """The recent starts under each shared limit, in all and for each tenant."""

    def __init__(self) -> None:
        self._windows: dict[tuple[str, str | None], _Window] = {}

    def add(self, start: Start) -> None:
        for tenant in (None, start.tenant):
            window = self._windows.setdefault((start.limit, tenant), _Window())
            window.starts.append(start)
            window.total += start.jobs

    def passage(self, limit: str, tenant: str | None, rate: Rate, now: datetime) -> Passage:
        window = self._windows.get((limit, tenant)) or _Window()
        while window.starts and window.starts[0].at + rate.period + SLACK <= now:
            window.total -= window.starts.popleft().jobs
        if not window.starts:
            self._windows.pop((limit, tenant), None)
            return Passage(rate.starts, "rate_limit")
        return Passage(
            max(rate.starts - window.total, 0), "rate_limit", window.starts[0].at + rate.period + SLACK
        )

    def forget_old(self, catalog: Catalog, now: datetime) -> None:
        """Asking for a passage drops the starts that have left its window."""
        for limit, tenant in list(self._windows):
            self.passage(limit, tenant, rate_of(catalog, limit) or Rate(0, timedelta()), now)


def rate_of(catalog: Catalog, limit: str | None) -> Rate | None:
    defined = catalog.limits.get(limit or "")
    return parse_rate(defined.settings.rate) if defined and defined.settings.rate else None


class Gates:
    """For one app at one moment.

    `running` gives the type and tenant of each attempt that may be under way. That includes jobs that are
    held after their server was lost, because it may still be at work on them.
    """

    def __init__(
        self, catalog: Catalog, now: datetime, starts: Starts, running: Iterable[tuple[str, str]]
    ) -> None:
        self._catalog, self._now, self._starts = catalog, now, starts
        self._by_tenant: Counter[tuple[str, str]] = Counter()
        self._by_type: Counter[str] = Counter()
        self._reserved: Counter[tuple[str, str | None]] = Counter()
        for (type, tenant), count in Counter(running if catalog.has_gates else ()).items():
            self.note_running(type, tenant, count)

    def pause(self, type: str, queue: str | None) -> Passage:
        return min(
            self._pause(self._catalog.types.get(type)),
            self._pause(self._catalog.queues.get(queue or "")),
            key=_room,
        )

    def for_all(self, type: str, queue: str | None) -> Passage:
        """Through the gates that hold for every tenant."""
        if not (self._catalog.has_gates and (defined := self._catalog.types.get(type))):
            return OPEN
        settings = defined.settings
        most = _concurrency(
            0 if settings.tenant_concurrency == 0 else settings.concurrency,
            self._by_type[defined.alias_of or type],
        )
        return min(self.pause(type, queue), most, self._rate(settings.limit, None), key=_room)

    def for_tenant(self, type: str, queue: str | None, tenant: str) -> Passage:
        if not (self._catalog.has_gates and (defined := self._catalog.types.get(type))):
            return OPEN
        most = _concurrency(
            defined.settings.tenant_concurrency, self._by_tenant[defined.alias_of or type, tenant]
        )
        return min(self.for_all(type, queue), most, self._rate(defined.settings.limit, tenant), key=_room)

    def note_running(self, type: str, tenant: str, jobs: int = 1) -> None:
        type = self._catalog.current_name(type)
        self._by_type[type] += jobs
        self._by_tenant[type, tenant] += jobs

    def reserve(self, type: str, tenant: str) -> None:
        """For a job that waits on a server for its slots, and so may begin at any moment."""
        if limit := self._catalog.types[type].settings.limit:
            self._reserved.update([(limit, None), (limit, tenant)])

    def _pause(self, defined: Defined[Any] | None) -> Passage:
        pause = defined.pause if defined else None
        return Passage(0, "paused", pause.until) if pause and pause.holds(self._now) else OPEN

    def _rate(self, limit: str | None, tenant: str | None) -> Passage:
        rate = rate_of(self._catalog, limit)
        if not (limit and rate):
            return OPEN
        if not rate.starts:
            return Passage(0, "rate_limit")
        # It is asked both for all tenants and for each, and a limit holds in only one of the two ways.
        if self._catalog.limits[limit].settings.per_tenant != (tenant is not None):
            return OPEN
        passage = self._starts.passage(limit, tenant, rate, self._now)
        if passage.room and (reserved := self._reserved[limit, tenant]):
            return Passage(max(passage.room - reserved, 0), "rate_limit")
        return passage


def _concurrency(most: int | None, running: int) -> Passage:
    return OPEN if most is None else Passage(max(most - running, 0), "concurrency_limit")


def _room(passage: Passage) -> int:
    return passage.room
