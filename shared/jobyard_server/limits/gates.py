"""The counters behind an app's gates, and how many jobs each gate has room for."""

from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from jobyard_server.catalog.catalog import Catalog
from jobyard_server.limits.keys import is_waking, marked
from jobyard_server.limits.kinds import Gate, GateKey, for_party, gates_of, has_gates, rate_key, rate_of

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
    key: str
    at: datetime
    jobs: int


class BackOff(NamedTuple):
    """No job starts before `next_at`. It is over once `spaced` more have, or nobody has come by `ends_at`."""

    next_at: datetime
    spaced: int
    ends_at: datetime


@dataclass(slots=True)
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
    """Set `now` before asking, and call `reset` when the catalog has changed.

    A job is given as its type, queue, tenant and gate keys.
    """

    def __init__(self, catalog: Catalog, now: datetime) -> None:
        self._catalog, self.now = catalog, now
        self.windows: dict[GateKey, _Window] = {}
        self.back_offs: dict[GateKey, BackOff] = {}
        self.reset()

    def reset(self) -> None:
        """Forgets the running jobs, which must then be counted again, under the gates that they now have."""
        self.exist = has_gates(self._catalog) or bool(self.back_offs)
        self.running: dict[GateKey, int] = {}
        self.of = lru_cache(10_000)(self._gates_of)

    def copy(self) -> "Gates":
        other = Gates(self._catalog, self.now)
        other.exist, other.running, other.back_offs = self.exist, dict(self.running), dict(self.back_offs)
        other.windows = {key: _Window(each.starts.copy(), each.total) for key, each in self.windows.items()}
        return other

    def _gates_of(self, type: str, queue: str | None, tenant: str | None, keys: str) -> list[Gate]:
        """A job's gates: pauses first, then the most widely shared.

        With None for the tenant, only the gates that all tenants share.
        """
        no_keys = marked(None, wakes=is_waking(keys)) or ""
        if tenant is not None and (tenant or keys != no_keys) and tenant not in self._catalog.tenants:
            return [for_party(gate, tenant, keys) for gate in self.of(type, queue, "", no_keys)]
        gates = list(gates_of(self._catalog, type, queue, tenant or "", keys))
        if tenant is None:
            are_alike = not self._catalog.tenants
            return [each for each in gates if each.key.split == (None, None) or (are_alike and not each.most)]
        return sorted(gates, key=lambda gate: (gate.key.kind != "paused", -gate.key.split.count(None)))

    def add_running(self, gates: list[Gate], jobs: int, *, has_begun: bool = True) -> list[GateKey]:
        """Returns the gates that count these jobs. A rate limit keeps room for one that has yet to begin."""
        keys = [
            gate.key
            for gate in gates
            if gate.most and (not gate.period or (gate.key.kind == "rate" and not has_begun))
        ]
        for key in keys:
            if count := self.running.pop(key, 0) + jobs:
                self.running[key] = count
        return keys

    def add_start(self, start: Start) -> None:
        if start.limit in self._catalog.limits:
            key = rate_key(self._catalog, start.limit, start.tenant, start.key)
            self.windows.setdefault(key, _Window()).add(start.at, start.jobs)

    def back_off_at(self, key: GateKey) -> BackOff | None:
        back_off = self.back_offs.get(key)
        return back_off if back_off and back_off.ends_at > self.now else None

    def back_off(self, gate: Gate, until: datetime) -> None:
        """Closes the gate until this time, or until the end of an earlier back-off if that is later."""
        if earlier := self.back_off_at(gate.key):
            until = max(until, earlier.next_at)
        assert gate.period
        self.exist, self.back_offs[gate.key] = True, BackOff(until, gate.most, until + gate.period)

    def space_after_start(self, gate: Gate) -> bool:
        """Whether this is the gate of a back-off that is not over. A turn that comes late may catch up."""
        if not (gate.period and (back_off := self.back_off_at(gate.key))):
            return False
        next_at = max(back_off.next_at, self.now - SLACK) + gate.period / gate.most
        ends_at = next_at + gate.period if back_off.spaced > 1 else next_at
        self.back_offs[gate.key] = BackOff(next_at, back_off.spaced - 1, ends_at)
        return True

    def passage(self, type: str, queue: str | None, tenant: str | None, keys: str = "") -> Passage:
        tightest = OPEN
        for gate in self.of(type, queue, tenant, keys):
            if (passage := self.through(gate)).room < tightest.room:
                tightest = passage
        return tightest

    def through(self, gate: Gate) -> Passage:
        key = gate.key
        if key.kind == "back_off":
            if not (back_off := self.back_off_at(key)):
                return OPEN
            return Passage(int(back_off.next_at <= self.now), key.reason, back_off.next_at, key)
        if gate.until and gate.until <= self.now:
            return OPEN
        taken, until = self.running.get(key, 0), gate.until
        if gate.period and gate.most and (window := self.windows.get(key)):
            window.drop_until(self.now - gate.period - SLACK)
            if window.starts:
                taken, until = taken + window.total, window.starts[0][0] + gate.period + SLACK
        return Passage(max(gate.most - taken, 0), key.reason, until, key)

    def forget_idle_keys(self) -> None:
        for key, window in self.windows.items():
            rate = rate_of(self._catalog, key.name, key.tenant)
            window.drop_until(self.now - (rate.period if rate else timedelta()) - SLACK)
        self.windows = {key: window for key, window in self.windows.items() if window.starts}
        self.back_offs = {key: each for key, each in self.back_offs.items() if each.ends_at > self.now}
        self.exist = has_gates(self._catalog) or bool(self.back_offs)
        self.of.cache_clear()
