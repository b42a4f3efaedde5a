"""What limits, pauses and back-offs allow, worked out from the rows with none of the scheduler's gates."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import timedelta

from jobyard.errors import Refused
from jobyard.rates import parse_rate
from jobyard_server.limits.gates import SLACK
from jobyard_server.limits.keys import key_under
from tests.simulation import app


@dataclass
class Rules:
    """The settings in force."""

    values: dict = field(default_factory=dict)
    """By kind, name, field and tenant. With None for the tenant, it holds for all others."""
    pauses: dict = field(default_factory=dict)
    """Until when, by kind and name."""

    @classmethod
    def declared(cls, has_gates):
        given = {"type": app.CONCURRENCY, "limit": app.SHARED} if has_gates else {}
        return cls(
            {
                (kind, name, setting, None): value
                for kind, by_name in given.items()
                for name, settings in by_name.items()
                for setting, value in settings.items()
            }
        )

    def get(self, kind, name, setting, tenant=None):
        own = self.values.get((kind, name, setting, tenant))
        return self.values.get((kind, name, setting, None)) if own is None else own

    def is_paused(self, job, now):
        ends = (self.pauses.get((kind, job[kind])) for kind in ("type", "queue", "tenant"))
        return any(until and now < until for until in ends)

    def shares(self, job):
        """Its shared limits, each with the tenant and the host that have it to themselves, if any."""
        return [
            (
                name,
                (job["tenant"] or "") if self.get("limit", name, "per_tenant") else None,
                json.loads(job["args"]).get("host", "") if self.get("limit", name, "key_field") else None,
            )
            for name in app.LIMITS.get(job["type"], ())
        ]

    def places_taken(self, jobs):
        """How many of them run: by type, by type and tenant, and by share."""
        running = [job for job in jobs if job["token"]]
        return Counter(
            place
            for job in running
            for place in (job["type"], (job["type"], job["tenant"]), *self.shares(job))
        )

    def room(self, job, taken):
        """How many more like it may run."""
        type, tenant = job["type"], job["tenant"]
        places = [
            (self.get("type", type, "concurrency"), type),
            (self.get("type", type, "tenant_concurrency", tenant), (type, tenant)),
            *((self.get("limit", own[0], "concurrency", own[1]), own) for own in self.shares(job)),
        ]
        return min((most - taken[place] for most, place in places if most is not None), default=1)

    def rated_shares(self, job):
        return [share for share in self.shares(job) if self.get("limit", share[0], "rate")]

    def back_offs(self, job):
        """What it shares a back-off with: the jobs under its limits, or without any, those of its type."""
        is_apart = self.get("type", job["type"], "tenant_concurrency") is not None
        return self.shares(job) or [(job["type"], (job["tenant"] or "") if is_apart else None, None)]


def check_rates(rules, begun):
    starts = defaultdict(list)
    for job in begun:
        for share in rules.rated_shares(job):
            starts[share].append(job["started_at"])
    for times in map(sorted, starts.values()):
        spans = (last - first for first, last in zip(times, times[app.STARTS :], strict=False))
        assert all(span >= app.PERIOD for span in spans), "a shared limit is exceeded"


def has_a_start_left(rules, job, claiming, stored_starts, now):
    since = now - app.PERIOD - timedelta(seconds=0.1)
    for share in rules.rated_shares(job):
        taken = sum(share in rules.shares(each) for each in claiming)
        taken += sum(
            count
            for name, tenant, key, at, count in stored_starts
            if at > since and name == share[0] and share[1] in (None, tenant) and key == _key(job, name)
        )
        if taken >= app.STARTS:
            return False
    return True


class BackOffs:
    """Follows the handlers that ask for a back-off, and the operators who end one."""

    def __init__(self):
        self._until, self._resumed_at = {}, {}

    def note_turn(self, rules, turn, before, after):
        for outcome in (each for offer in turn.work.offers for each in offer.message.outcomes):
            job = before.get(outcome.job_id)
            if outcome.hold_limit and outcome.kind == "snooze" and job and job["token"] == outcome.token:
                for share in rules.back_offs(job):
                    self._until[share] = max(turn.now + outcome.delay, self._until.get(share, turn.now))
                    self._resumed_at.pop(share, None)
        done = {key for key, answer in turn.answers if not isinstance(answer, Refused)}
        for command in (each.message for each in turn.work.commands if each.reply_to in done):
            if getattr(command, "verb", None) == "end_back_off":
                for jobs in (before, after):
                    for share in rules.back_offs(jobs[command.job_id]) if command.job_id in jobs else ():
                        self._until.pop(share, None)

    def check_start(self, rules, job, now):
        for share in filter(self._until.__contains__, rules.back_offs(job)):
            assert now >= self._until[share], "it has started in a back-off"
            if first := self._resumed_at.pop(share, None):
                rate = parse_rate(rules.get("limit", share[0], "rate"))
                assert now - first >= rate.period / rate.starts - SLACK, "a back-off has ended in a burst"
            elif share in rules.rated_shares(job) and now < self._until[share] + app.PERIOD:
                self._resumed_at[share] = now
                continue
            del self._until[share]


def is_in_a_back_off(rules, job, stored, now):
    return any(
        (name, tenant, key or "") == (*share[:2], _key(job, name)) and now < min(next_at, ends_at)
        for name, tenant, key, next_at, ends_at in stored
        for share in rules.back_offs(job)
    )


def _key(job, limit):
    return key_under(limit, job["gate_keys"] or "")
