"""How soon an app's concurrency limits, rate limits and back-offs let jobs through."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf, isinf

from asyncpg import Record

from jobyard_overview.waiting.openings import Flow, places_free_at, time_of_room
from jobyard_overview.waiting.outlook import Facts, JobsAhead, Outlook, count_visible, seconds_until
from jobyard_overview.waiting.workload import Workload
from jobyard_server.limits.gates import Gates
from jobyard_server.limits.kinds import Gate, GateKey
from jobyard_server.situation import Situation

# In jobs a second. Not infinity, which is multiplied by times that may be zero.
_UNLIMITED = 1e9


class Limits:
    def __init__(self, situation: Situation, app: str, workload: Workload) -> None:
        self._gates = situation.gates.get(app) or Gates(situation.catalogs[app], situation.now)
        self._workload, self._running_of_type = workload, workload.running_by("type")
        self._running, self._held = self._by_gate(workload.running), self._by_gate(workload.held)

    def let_through(self, type: str, parties: int) -> tuple[float, float]:
        """How many of a type's jobs its limits let start at once, and how many a second from then on."""
        for_all = self._gates.passage(type, None, None)
        at_once, rates = inf if for_all.reason == "paused" else for_all.room, [_UNLIMITED]
        for gate in self._gates.of(type, None, "", ""):
            if gate.key.kind not in ("paused", "back_off"):
                most = gate.most * (1 if gate.key.split == (None, None) else parties)
                at_once = min(at_once, most if gate.period else max(most - self._running_of_type[type], 0))
                rates.append(
                    most / (gate.period.total_seconds() if gate.period else self._workload.seconds(type))
                )
        return at_once, min(rates)

    def outlook(self, job: Facts, jobs_ahead: Sequence[JobsAhead]) -> Outlook:
        """At the slowest of its limits, behind the jobs that share that limit."""
        jobs_ahead, outlooks = [each for each in jobs_ahead if not each.in_lane], []
        for gate in self._limits_of(job["type"], job):
            sharing = [
                each
                for each in jobs_ahead
                if (each.own or gate.key.tenant is None)
                and (each.own_key or gate.key.key is None)
                and gate in self._limits_of(each.type, job)
            ]
            seconds = self._seconds_at(gate, job["type"], round(sum(each.jobs for each in sharing)))
            outlooks.append(Outlook(seconds, count_visible(sharing)))
        of_type = (each for each in jobs_ahead if each.type == job["type"])
        return max(outlooks, default=Outlook(0, count_visible(of_type)))

    def held_in_its_way(self, job: Facts) -> list[Record]:
        """The held jobs that have places under the first of its concurrency limits that is full."""
        gates = self._limits_of(job["type"], job)
        full = [gate for gate in gates if not (gate.period or self._gates.through(gate).room)]
        return self._held[full[0].key] if full else []

    def _limits_of(self, type: str, job: Facts) -> list[Gate]:
        """Those of a job of this type that has this job's tenant and keys."""
        return [
            gate
            for gate in self._gates.of(type, None, job["tenant"] or "", job["gate_keys"] or "")
            if gate.key.kind not in ("paused", "back_off") or self._gates.back_off_at(gate.key)
        ]

    def _by_gate(self, jobs: Iterable[Record]) -> defaultdict[GateKey, list[Record]]:
        found: defaultdict[GateKey, list[Record]] = defaultdict(list)
        for job in jobs if self._gates.exist else ():
            for gate in self._limits_of(job["type"], job):
                found[gate.key].append(job)
        return found

    def _seconds_at(self, gate: Gate, type: str, ahead: int) -> float:
        if not gate.period:
            most, running = max(gate.most - len(self._held[gate.key]), 0), self._running[gate.key]
            free_at = places_free_at(min(most, len(running) + ahead + 1), self._workload.ends_among(running))
            return time_of_room(free_at, [Flow(ahead, 0, ahead, self._workload.seconds(type))])
        if not gate.most:
            return inf
        passage, period = self._gates.through(gate), gate.period.total_seconds()
        opens = seconds_until(passage.until, self._gates.now)
        if back_off := self._gates.back_off_at(gate.key):
            return opens + min(ahead, back_off.spaced) * period / gate.most
        beyond = ahead - passage.room
        return (period if isinf(opens) else opens) + beyond // gate.most * period if beyond >= 0 else 0
