"""When a job will start, given the jobs before it. Times are seconds from now; infinity is never."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from math import inf

from jobyard.messages.settings import SYSTEM
from jobyard_overview.waiting.limits import Limits
from jobyard_overview.waiting.openings import Flow, places_free_at, time_of_room
from jobyard_overview.waiting.outlook import Facts, JobsAhead, Outlook, count_visible, seconds_until
from jobyard_overview.waiting.workload import Workload
from jobyard_server.situation import Situation

_Kind = tuple[str, int, bool]
"""What decides which servers take a job: its type, its slots, and whether it needs the newest release."""

_HOLDS = ("unknown", "rate_limit", "signal", "children", "changed")
"""The reasons with which a job that has no due time waits for something that cannot be foreseen."""


class Forecast:
    """For one app."""

    def __init__(self, situation: Situation, app: str, workload: Workload) -> None:
        self.situation, self.workload, self._catalog = situation, workload, situation.catalogs[app]
        self.ends = {job["id"]: workload.left(job) for job in workload.running}
        """Of the running jobs."""
        self.limits = Limits(situation, app, workload)
        self._running_in_queue = workload.running_by("queue")
        self._with_enough_of: defaultdict[str, set[str]] = defaultdict(set)
        for server in situation.servers:
            for type in server["enough_of"]:
                self._with_enough_of[type].add(server["id"])
        # A list asks these again for each of its jobs.
        self._servers, self._share = cache(self._servers_of), cache(self._share_of)
        self._is_paused, self._let_through = cache(self._check_paused), cache(self.limits.let_through)
        self._free_at = cache(self._slots_free_at)

    def start(self, job: Facts, jobs_ahead: Sequence[JobsAhead], released: float = 0) -> Outlook:
        """`released` is when its lane and its dependencies let it go."""
        at_gate = self.limits.outlook(job, jobs_ahead)
        in_line = self._through_line(job, jobs_ahead)
        pauses = (gate for gate in self.situation.gates_of(job) if gate.key.kind == "paused")
        resumes = max((self.until(gate.until) for gate in pauses), default=0)
        is_held = job["paused"] or (job["reason"] in _HOLDS and not job["due_at"])
        due = inf if is_held else self.until(job["due_at"] or job["run_at"] or job["created_at"])
        # Executors may be scaled to zero until it is due.
        line_seconds = 0 if due > 0 and not self.servers_for(job) else in_line.seconds
        seconds = max(released, due, resumes + max(at_gate.seconds, line_seconds))
        return Outlook(seconds, in_line.ahead if self.situation.passage(job).room else at_gate.ahead)

    def is_gated(self, job: Facts, jobs_ahead: Sequence[JobsAhead]) -> bool:
        """Whether a pause or a limit holds it back, now or once the jobs ahead have started."""
        return not self.situation.passage(job).room or self.limits.outlook(job, jobs_ahead).seconds > 0

    def step_in_lane(self, type: str, starts_an_hour: int | None) -> float:
        """From one start in a lane to the next."""
        return max(self.workload.seconds(type), _spacing(starts_an_hour))

    def end_of_running(self, job_id: int, starts_an_hour: int | None) -> float:
        """When the next job of its lane may start."""
        elapsed = next((job["elapsed"] for job in self.workload.running if job["id"] == job_id), 0)
        return max(self.ends.get(job_id, 0), _spacing(starts_an_hour) - elapsed)

    def until(self, time: datetime | None) -> float:
        return seconds_until(time, self.situation.now)

    def servers_for(self, job: Facts) -> dict[str, int]:
        """The slots of each server that takes such a job."""
        return self._servers(_kind(job))

    def servers_have_enough_of(self, job: Facts) -> bool:
        """Whether each of its servers takes no more of its type, because too many handlers wait there."""
        servers = self.servers_for(job)
        return bool(servers) and servers.keys() <= self._with_enough_of[job["type"]]

    def _through_line(self, job: Facts, jobs_ahead: Sequence[JobsAhead]) -> Outlook:
        if job["app"] == SYSTEM:
            return Outlook(0, 0)
        servers = self.servers_for(job)
        is_taken = bool(servers) and not self.servers_have_enough_of(job)
        if not (is_taken and job["slots"]):
            return Outlook(
                0 if is_taken else inf, count_visible(each for each in jobs_ahead if not each.in_lane)
            )
        flows = self._flows(job, jobs_ahead)
        free_at = self._free_at(_kind(job))
        everything = [flow for flow, _ in flows] + self._overtakers(job, jobs_ahead)
        seconds = time_of_room(free_at, everything, max(job["slots"], 1))
        by_then = min(seconds, 86400)
        return Outlook(seconds, round(sum(flow.jobs_by(by_then) * visible for flow, visible in flows)))

    def _slots_free_at(self, kind: _Kind) -> list[float]:
        servers = self._servers(kind)
        slots = [
            job for job in self.workload.running if job["server_id"] in servers for _ in range(job["slots"])
        ]
        return places_free_at(sum(servers.values()), self.workload.ends_among(slots))

    def _flows(self, job: Facts, jobs_ahead: Sequence[JobsAhead]) -> list[tuple[Flow, float]]:
        """What wants the job's servers, each with the share of it that the caller may see."""
        kind, lanes = _kind(job), Counter(self._running_in_queue)
        alike: defaultdict[tuple[str, str | None], list[JobsAhead]] = defaultdict(list)
        for group in jobs_ahead:
            is_paused = self._is_paused(group.type, group.queue)
            if group.slots and (not is_paused or (group.type, group.queue) == (job["type"], job["queue"])):
                alike[group.type, group.queue if group.in_lane else None].append(group)
                if group.queue and not group.in_lane:
                    lanes[group.queue] += round(group.jobs)
        flows = []
        for (type, queue), members in alike.items():
            seconds, jobs = self.workload.seconds(type), sum(each.jobs for each in members)
            here = sum(
                each.jobs * self._share(kind, (each.type, each.slots, each.newest_only)) for each in members
            )
            at_once, per_second = self._let_through(type, sum(each.parties for each in members))
            if queue:
                at_once, per_second = 0, min(per_second, lanes[queue] / seconds)
            flow = Flow(at_once, per_second, here, seconds, max(members[0].slots, 1))
            flows.append((flow, sum(each.jobs for each in members if each.visible) / (jobs or 1)))
        return flows

    def _overtakers(self, job: Facts, jobs_ahead: Sequence[JobsAhead]) -> list[Flow]:
        """Jobs yet to come that will pass it: more urgent ones, and other tenants' in the rotation."""

        def flows(rates: dict[str, float], most: float) -> list[Flow]:
            total = sum(rates.values())
            return [
                Flow(0, rate * share, most * rate / total, self.workload.seconds(type))
                for type, rate in rates.items()
                if (share := self._share(_kind(job), (type, 1, False)))
            ]

        urgent = flows(self.workload.arrivals.more_urgent_than(job["priority"]), inf)
        rounds = sum(each.jobs for each in jobs_ahead if each.own and not each.in_lane)
        if not (rounds and self._catalog.settings.fair):
            return urgent
        rates, tenants = self.workload.arrivals.of_other_tenants(job["priority"], job["tenant"])
        unused_turns = tenants * rounds - sum(each.jobs for each in jobs_ahead if not each.own)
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


def _kind(job: Facts) -> _Kind:
    return job["type"], job["slots"], job["newest_only"]


def _spacing(starts_an_hour: int | None) -> float:
    """The seconds between two starts in a lane with this rate limit."""
    if starts_an_hour is None:
        return 0
    return 3600 / starts_an_hour if starts_an_hour else inf
