"""What must hold after every commit, judged from the tables and from what clients and servers have seen."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

import msgspec

from jobyard.errors import Full, Refused
from jobyard.messages.jobs import Enqueue
from tests.simulation import app, limits
from tests.simulation.admissions import Admissions
from tests.simulation.world import World

UNFINISHED = ("waiting", "running")
_STORED = """
    WITH events AS (DELETE FROM jobyard.outbox RETURNING id, events)
    SELECT (SELECT epoch FROM jobyard.owners WHERE app = $1),
        ARRAY(SELECT events FROM events ORDER BY id),
        ARRAY(SELECT id FROM jobyard.inbox WHERE app = $1),
        ARRAY(SELECT ROW(run_id, run_started_at) FROM jobyard.task_states WHERE run_id IS NOT NULL),
        ARRAY(SELECT ROW(limit_name, tenant, key, at, jobs) FROM jobyard.starts),
        ARRAY(SELECT ROW(name, tenant, key, next_at, ends_at) FROM jobyard.back_offs),
        ARRAY(SELECT ROW(tenant, jobs) FROM jobyard.waiting_counts),
        ARRAY(SELECT ROW(job_id, parent_id, always, standing) FROM jobyard.dependencies),
        ARRAY(SELECT jobs FROM jobyard.reservations)
"""


class CheckedWorld(World):
    def __init__(self, database, has_gates):
        super().__init__(database)
        self.rules = limits.Rules.declared(has_gates)
        self._back_offs, self._admissions = limits.BackOffs(), Admissions()
        self.requests, self.jobs, self.deleted = {}, {}, set()
        self.accepted = set()
        self.trace = []
        """Every event, by which two runs can be compared."""
        self.seen = Counter()
        """How often each kind of thing has happened, which shows what a run has covered."""
        self._sequences, self._states = Counter(), {}
        self._leases = {}
        """The row of the job of each token, from when it was first seen to run."""
        self._begun, self._outcomes, self._have_run = set(), {}, set()
        self._parents, self._keys, self._have_had_a_lane = {}, {}, set()

    async def override(self, kind, name, tenant=None, **values):
        await super().override(kind, name, tenant, **values)
        self.rules.values |= {(kind, name, setting, tenant): value for setting, value in values.items()}

    async def enqueue_by_sql(self, connection, type, args=None, **options):
        job_id = await super().enqueue_by_sql(connection, type, args, **options)
        if "debounce" in options:
            entry = await connection.fetchval("SELECT max(id) FROM jobyard.inbox")
            [self._admissions.entries[entry]] = self.new_enqueue({"type": type, "args": args, **options}).jobs
        return job_id

    # What clients and servers see

    def note_answer(self, key, answer):
        request, earlier = self.requests[key], self.answers.get(key)
        if earlier and not isinstance(earlier, Refused):
            assert answer == earlier, "a repeat got another answer"
        self.seen["enqueue refused as full"] += isinstance(answer, Full)
        if isinstance(request, Enqueue) and not isinstance(answer, Refused):
            self.accepted.update(answer.ids)
            for job, job_id in zip(request.jobs, answer.ids, strict=True):
                if job.idempotency_key:
                    identity = job.type, job.tenant, job.idempotency_key
                    assert self._keys.setdefault(identity, job_id) == job_id, "one key has made two jobs"

    def note_beginning(self, server, lease):
        assert lease.token not in self._begun, "one lease has begun twice"
        self._begun.add(lease.token)
        assert sum(each.slots for each in server.running) <= server.facts.slots, "a server is overfull"
        assert server.facts.types is None or lease.type in server.facts.types

    def note_outcome(self, lease, kind):
        self._have_run.add(lease.job_id)
        self._outcomes[lease.token] = kind

    # What the tables show

    def note_decision(self, decided):
        """A turn is judged by the settings that were in force when it was decided."""
        decided.rules = limits.Rules(dict(self.rules.values), dict(self.rules.pauses))
        decided.open_offers = [request.message for request in decided.turn.state.open_offers.values()]

    async def note_commit(self, decided):
        turn, before = decided.turn, self.jobs
        rows = await self.connection.fetch("SELECT * FROM jobyard.jobs WHERE app = $1 ORDER BY id", self.app)
        stored = await self.connection.fetchrow(_STORED, self.app)
        epoch, batches, inbox, runs, self._starts, self._stored_back_offs, counts, edges, reserved = stored
        self.jobs = {row["id"]: dict(row.items()) for row in rows}
        for job_id, token, _ in (each for packed in reserved for each in msgspec.msgpack.decode(packed)):
            self._lay_over_its_row(self.jobs[job_id], token, before.get(job_id))
        self._parents = defaultdict(list)
        for job_id, *dependency in edges:
            self._parents[job_id].append(dependency)
        if epoch != turn.state.epoch:
            assert len(decided.writes) == 1, "a former owner has changed something"
            return
        assert {*self.accepted, *before} <= {*self.jobs, *inbox, *self.deleted}, "a job is lost"
        self._check_events([event for batch in batches for event in json.loads(batch)])
        self._check_lanes(turn)
        self._check_dependencies(turn)
        self._admissions.check(decided.rules, turn, before, self.jobs, dict(counts))
        self._back_offs.note_turn(decided.rules, turn, before, self.jobs)
        self._check_runs(dict(runs))
        started = []
        for job in self.jobs.values():
            was = before.get(job["id"], {"token": None, "state": None})
            if job["token"] and job["token"] != was["token"]:
                started.append(job)
            if job["state"] == "running" and not job["claiming"]:
                self._leases.setdefault(job["token"], job)
            if job["state"] == "completed" != was["state"]:
                assert self._outcomes.get(was["token"]) == "completed", "another attempt has completed it"
            if was["token"] and job["failures"] > was["failures"]:
                assert was["token"] in self._outcomes, "another attempt has failed it"
            if (
                was["token"]
                and was["state"] == "waiting"
                and not was["reason"]
                and was["token"] not in self._begun
            ):
                assert (job["losses"], job["failures"]) == (0, was["failures"]), (
                    "it paid for a start that it never had"
                )
            # A retry in the same turn sets the losses back.
            ends = [end.outcome for each, end in turn.attempts if each.id == job["id"]]
            # One that was told to stop ends as stopped when its server is lost, and may have begun too.
            is_lost = "lost" in ends or (ends and was.get("stop"))
            if is_lost or job["losses"] or job["was_lost_ahead"]:
                self._have_run.add(job["id"])
            if job["state"] in UNFINISHED and was["state"] == "running" and job["token"] != was["token"]:
                self._check_return(job, was)
        self._places_taken = decided.rules.places_taken(self.jobs.values())
        for job in started:
            self._check_start(job, decided)
        self._check_rates()
        if not turn.is_unfinished:
            self._check_nothing_waits_in_vain(decided, started)

    def _lay_over_its_row(self, job, token, was):
        """A reserved job's row does not have its token."""
        assert (job["state"], job["token"]) == ("waiting", None)
        assert not (job["queue"] or job["type"] in app.NOT_REPEATED or job["was_lost_ahead"] or job["losses"])
        job["token"] = token
        self.seen["job reserved"] += not was or was["token"] != token

    def _check_events(self, events):
        for kind, _, name, subject, data, *_ in events:
            self.trace.append((kind, name, subject, data.get("state"), data.get("reason")))
            self.seen[f"{kind} {name}" + (f", {data['reason']}" if data.get("reason") else "")] += 1
            if kind == "job":
                self._sequences[data["id"]] += 1
                assert data["sequence"] == self._sequences[data["id"]], "an event is missing or repeated"
                self._states[data["id"]] = data["state"]
        for job in self.jobs.values():
            assert (job["sequence"], job["state"]) == (self._sequences[job["id"]], self._states[job["id"]])

    def _check_lanes(self, turn):
        lanes = defaultdict(list)
        for job in self.jobs.values():
            assert job["lane_role"] or not job["queue"] or job["state"] not in UNFINISHED
            if job["lane_role"]:
                lanes[_lane(job)].append(job)
        for jobs in lanes.values():
            first, *others = sorted(jobs, key=lambda job: job["lane_position"])
            assert first["lane_role"] != "behind", "a lane has no first job"
            assert all(job["lane_role"] == "behind" for job in others), "a job has passed another"
            if first["state"] not in UNFINISHED and not winds_down(first):
                assert app.QUEUES[first["queue"]].get("block_on_failure")
                assert first["attempt"] or first["reason"] == "dependency", "it blocks without having run"
            # Those that have never ended are in the order in which they were admitted.
            admitted = [job["id"] for job in (first, *others) if not job["attempt"] and job["sequence"] == 1]
            assert admitted == sorted(admitted, key=list(self._states).index), "a lane is out of order"
        for job in self.jobs.values():
            if job["state"] == "failed" and job["queue"] == "strict" and not job["removed"]:
                assert job["lane_role"] or not job["attempt"], "a failure has not blocked its lane"
            if winds_down(job) and job["id"] in self._have_had_a_lane:
                assert job["lane_role"] == "first", "a lane has gone on before its flow was undone"
        self._have_had_a_lane = {
            job["id"] for job in self.jobs.values() if job["lane_role"] in ("first", "blocking")
        }

    def _check_runs(self, started_at):
        runs = [job for job in self._unfinished() if job["task_id"]]
        assert sorted(started_at) == [job["id"] for job in runs], "a task is wrong about its run"
        for job in runs:
            if job["state"] == "running" and not job["stop"]:
                assert started_at[job["id"]], "a run has no run timeout"

    def _check_dependencies(self, turn):
        for job in self._unfinished() if not turn.is_unfinished else ():
            states = [
                self._state_of(each) for each, _, standing in self._parents[job["id"]] if standing != "met"
            ]
            assert all(state in UNFINISHED for state in states), "a job has not heard of its dependency"
            assert job["unmet"] == len(states)

    def _check_return(self, job, was):
        """Of a job that waits again, or has a new lease."""
        if job["losses"] > was["losses"]:
            assert job["type"] not in app.NOT_REPEATED or job["reason"] == "unknown", (
                "it runs again after a loss"
            )
        elif job["state"] == "waiting" and job["id"] not in self._have_run:
            self.seen["lease taken back"] += 1
            assert (job["attempt"], job["started_at"]) == (0, None), (
                "a lease that never began has left a trace"
            )

    def _check_start(self, job, decided):
        now, rules = decided.turn.now, decided.rules
        assert not job["paused"] and not rules.is_paused(job, now), "it has started in a pause"
        assert (job["run_at"] or now) <= now, "it has started early"
        assert not job["deadline"] or now < job["deadline"], "it has started after its deadline"
        assert rules.room(job, self._places_taken) >= 0, "too many run at once"
        self._back_offs.check_start(rules, job, now)
        for parent_id, always, _ in self._parents[job["id"]]:
            # One that need not complete counts as met for good, even if it is retried.
            # So does a flow that has completed.
            ends = {each[3] for each in self.trace if each[2] == str(parent_id)} - set(UNFINISHED)
            assert ends if always else "completed" in ends, "a dependency is unmet"

    def _check_rates(self):
        """Of the leases that have really begun."""
        begun = [job for token, job in self._leases.items() if token in self._begun and not _resumes(job)]
        paced = defaultdict(list)
        limits.check_rates(self.rules, begun)
        for job in begun:
            if job["queue"] == "paced":
                paced[_lane(job)].append(job["started_at"])
        for times in map(sorted, paced.values()):
            assert all(last - first >= app.PACE for first, last in pairwise(times)), "a lane goes too fast"

    def _check_nothing_waits_in_vain(self, decided, started):
        """No job that could start is left while a server has room, or while a less urgent one starts."""
        now = decided.turn.now
        due = [job for job in self._unfinished() if job["state"] == "waiting" and job["due_at"]]
        due = [job for job in due if not job["token"]]
        claiming = [job for job in self.jobs.values() if job["claiming"] and not _resumes(job)]
        due = [job for job in due if job["due_at"] <= now and self._passes_all_gates(job, decided, claiming)]
        # A large job may be left to another server for a moment, and holds back those behind it.
        if any(job["slots"] not in (0, 1) for job in due):
            return
        for offer in decided.open_offers:
            for job in due:
                fits = offer.free >= job["slots"] and job["type"] in (offer.server.types or [job["type"]])
                assert not fits, f"job {job['id']} waits while {offer.server.id} has room"
        for job in started:
            for other in due:
                if other["type"] == job["type"] and other["due_at"] < now:
                    assert other["priority"] >= job["priority"], "a more urgent job was passed over"
                    if all(other[name] == job[name] for name in ("priority", "tenant", "queue", "gate_keys")):
                        assert (other["due_at"], other["id"]) > (job["due_at"], job["id"]), "out of order"

    def _passes_all_gates(self, job, decided, claiming):
        now, rules = decided.turn.now, decided.rules
        return (
            not rules.is_paused(job, now)
            and rules.room(job, self._places_taken) > 0
            and (_resumes(job) or limits.has_a_start_left(rules, job, claiming, self._starts, now))
            and not limits.is_in_a_back_off(rules, job, self._stored_back_offs, now)
        )

    def _unfinished(self):
        return [job for job in self.jobs.values() if job["state"] in UNFINISHED]

    def _state_of(self, job_id):
        return self._states[job_id]


def winds_down(job):
    return "winds_down" in (job["flow"] or {})


def _resumes(job):
    return "resumes" in (job["flow"] or {})


def _lane(job):
    return job["queue"], job["tenant"] if job["queue"] == "split" else None, job["key"]
