"""The counters behind an app's gates, and how many jobs each gate has room for."""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.kinds import Gate, GateKey, gates_of, has_gates, rate_of

# A handler begins a little after its start is recorded, and not always by the same amount.
SLACK = timedelta(milliseconds=25)


class Passage(NamedTuple):
    """The room at the tightest gate. `until` says when to ask again, if time will make more."""

    room: int
    reason: str | None = None
    until: datetime | None = None
    key: GateKey | None = None


OPEN = Passage(10**9)


class Start(NamedTuple):
    """Jobs that started under a shared limit. A negative number takes back those that never began."""

    limit: str
    tenant: str
    at: datetime
    jobs: int


@dataclass
class _Window:
    starts: deque[tuple[datetime, int]] = field(default_factory=deque)
    total: int = 0

    def add(self, at: datetime, jobs: int) -> None:
        if jobs > 0:
            self.starts.append((at, jobs))
            self.total += jobs
            return
        for back in range(1, len(self.starts) + 1):
            if self.starts[-back][0] == at and (count := self.starts[-back][1]):
                self.starts[-back], self.total = (at, count + jobs), self.total + jobs
                return

    def drop_until(self, time: datetime) -> None:
        while self.starts and (self.starts[0][0] <= time or not self.starts[0][1]):
            self.total -= self.starts.popleft()[1]


class Gates:
    """Set `now` before asking, and call `reset` when the catalog has changed."""

    def __init__(self, catalog: Catalog, now: datetime) -> None:
        self._catalog, self.now = catalog, now
        self.windows: dict[GateKey, _Window] = {}
        self.reset()

    def reset(self) -> None:
        """Forgets the running jobs, which must then be counted again, under the gates that they now have."""
        self.exist = has_gates(self._catalog)
        self.running: dict[GateKey, int] = {}
        self.of = lru_cache(10_000)(lambda *job: tuple(gates_of(self._catalog, *job)))

    def add_running(
        self, type: str, queue: str | None, tenant: str, jobs: int, *, has_begun: bool = True
    ) -> list[GateKey]:
        """Returns the gates that count these jobs. A rate limit keeps room for one that has yet to begin."""
        gates: tuple[Gate, ...] = self.of(type, queue, tenant)
        keys = [gate.key for gate in gates if gate.most and not (gate.period and has_begun)]
        for key in keys:
            if count := self.running.pop(key, 0) + jobs:
                self.running[key] = count
        return keys

    def add_start(self, start: Start) -> list[GateKey]:
        """It counts in all and for its tenant, so that a change of `per_tenant` forgets nothing."""
        keys: list[GateKey] = [("rate", start.limit, None), ("rate", start.limit, start.tenant)]
        for key in keys:
            self.windows.setdefault(key, _Window()).add(start.at, start.jobs)
        return keys

    def passage(self, type: str, queue: str | None, tenant: str | None) -> Passage:
        """With None for the tenant, through the gates that hold for every tenant."""
        tightest = OPEN
        for gate in self.of(type, queue, tenant):
            if (passage := self.through(gate)).room < tightest.room:
                tightest = passage
        return tightest

    def pause(self, type: str, queue: str | None) -> Passage:
        passage = self.passage(type, queue, None)
        return passage if passage.reason == "paused" else OPEN

    def through(self, gate: Gate) -> Passage:
        if gate.until and gate.until <= self.now:
            return OPEN
        taken, until = self.running.get(gate.key, 0), gate.until
        if gate.period and gate.most and (window := self.windows.get(gate.key)):
            window.drop_until(self.now - gate.period - SLACK)
            if window.starts:
                taken, until = taken + window.total, window.starts[0][0] + gate.period + SLACK
        return Passage(max(gate.most - taken, 0), gate.reason, until, gate.key)

    def forget_old_starts(self) -> None:
        for key, window in list(self.windows.items()):
            rate = rate_of(self._catalog, key[1])
            window.drop_until(self.now - (rate.period if rate else timedelta()) - SLACK)
            if not window.starts:
                del self.windows[key]
