"""Does to a scheduler, in any order, all that clients, servers, operators, the network and time can do."""

import sys
from contextlib import AsyncExitStack
from datetime import timedelta
from itertools import count

import asyncpg
import pytest
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from jobyard.durations import Duration
from jobyard_scheduler.maintenance.retention import Retention
from tests.simulation import app
from tests.simulation.checks import UNFINISHED, CheckedWorld, winds_down
from tests.simulation.memory import check_memory, check_nothing_is_left
from tests.simulation.world import LEASE

# With these, a few jobs are enough to reach every bound.
SMALL_BOUNDS = {
    "MOST_JOBS": 4,
    "MOST_JOBS_IN_MEMORY": 4,
    "MOST_JOBS_OF_A_BUCKET": 2,
    "JOBS_READ_AHEAD": 1,
    "OUTCOMES_FOR_A_HEAD_START": 1,
    "MOST_SHARES": 2,
    "JOBS_COUNTED_AT_ONCE": 3,
}
_SHOWN = (
    *(
        "id",
        "type",
        "state",
        "reason",
        "tenant",
        "queue",
        "key",
        "lane_role",
        "lane_position",
        "unmet",
        "broken",
    ),
    *("attempt", "server_id", "claiming", "stop", "paused", "parent", "flow"),
)


def mostly(usual, *others):
    return st.sampled_from([usual] * max(len(others), 2) + list(others))


PICK = st.integers(0, 11)
"""Counts back from the newest of whatever is picked from."""
FATES = mostly("is answered", "waits for a turn", "is delayed", "is repeated later", "is lost")
TURNS = mostly("commits", "fails", "is unheard")
OUTCOMES = st.sampled_from(
    ["completed", "completed", "error", "fail", "snooze", "skip", "timeout", "crashed", "back off"]
)
DEBOUNCED = [{"unique": "u", "debounce": "1s"}, {"unique": "u", "debounce": "2s", "max_delay": "3s"}]
JOBS = st.fixed_dictionaries(
    {
        "type": st.integers(0, 2),
        "queue": st.integers(0, 2),
        "tenant": st.sampled_from([None, "a", "b"]),
        "key": mostly(None, "k"),
        "priority": mostly(None, 10, 90),
        "host": mostly(None, "x", "y"),
        "depends_on": st.lists(PICK, max_size=2),
        "extra": mostly(
            {},
            *({"always": True}, {"delay": "3s"}, {"deadline": 4}, {"unique": "u"}, {"idempotency_key": "i"}),
            *DEBOUNCED,
        ),
    }
)


def pick(items, number):
    return items[-1 - number % len(items)] if items else None


def end(server, lease, kind, **details):
    if kind == "back off":
        server.end(lease, "snooze", delay=Duration(seconds=1 + lease.job_id % 3), hold_limit=True)
    else:
        server.end(lease, kind, **details)


def step(method):
    """Runs a coroutine as one step, a moment after the last."""

    def run(self, **arguments):
        self.runner.run(self.world.pass_time(timedelta(milliseconds=1)))
        self.runner.run(method(self, **arguments))
        self.world.seen["steps"] += 1

    run.__name__ = method.__name__
    return run


class Machine(RuleBasedStateMachine):
    """Each run keeps to a few types and queues, so that its jobs get in each other's way."""

    world_class = CheckedWorld

    def __init__(self, database, on_end):
        super().__init__()
        self._database, self._on_end = database, on_end
        self.runner, self._stack, self.world = database.runner, AsyncExitStack(), None
        self._in_transaction, self._edits = [], count(100)

    @initialize(
        types=st.lists(st.sampled_from(app.TYPES), min_size=3, max_size=3),
        queues=st.lists(st.sampled_from([None, None, *app.QUEUES]), min_size=3, max_size=3),
        has_gates=mostly(True, False),
        has_small_bounds=st.booleans(),
        has_tasks=mostly(False, True),
        ahead=st.sampled_from([3, 1, 0]),
    )
    def start(self, types, queues, has_gates, has_small_bounds, has_tasks, ahead):
        self.types, self.queues = types + list(app.TASKS) * has_tasks, queues
        patch = self._stack.enter_context(pytest.MonkeyPatch.context())
        for name, module in list(sys.modules.items()) if has_small_bounds else ():
            is_scheduling = name.startswith(("jobyard_scheduler", "jobyard_server.ordering"))
            for bound in SMALL_BOUNDS.keys() & vars(module) if is_scheduling else ():
                patch.setattr(module, bound, SMALL_BOUNDS[bound])
        self.runner.run(self._start(has_gates, has_tasks))
        for server in self._servers("active"):
            server.wants_ahead = ahead

    async def _start(self, has_gates, has_tasks):
        self.world = world = await self._stack.enter_async_context(
            self.world_class(self._database, has_gates)
        )
        await world.declare(app.make_app(has_gates))
        for name in app.TASKS if not has_tasks else ():
            await world.override("task", name, enabled=False)
        self._caller = await asyncpg.connect(self._database.url)
        self._stack.push_async_callback(self._caller.close)
        for slots, types in ((2, None), (3, None), (2, sorted(set(self.types[:2])))):
            world.deliver(world.add_server(slots, types).offer())
        await world.settle()

    # Clients

    @rule(jobs=st.lists(JOBS, min_size=1, max_size=4), fate=FATES)
    @step
    async def enqueue(self, jobs, fate):
        await self._send(self.world.new_enqueue(*map(self._job, jobs)), fate)

    @rule(count=st.integers(6, 10))
    @step
    async def enqueue_a_backlog(self, count):
        """Of jobs that servers may hold ahead."""
        await self._send(self.world.new_enqueue(*[{"type": "plain"}] * count), "is answered")

    @precondition(lambda self: "wide_metered" in self.types)
    @rule(before=st.integers(1, 3))
    @step
    async def crowd_a_rate_limit(self, before):
        """So that a job under the limit waits on a server for its slots, while others want to start."""
        for types in (["plain"] * before, ["wide_metered"] * 3):
            await self._send(self.world.new_enqueue(*({"type": each} for each in types)), "is answered")

    @rule(job=JOBS, commits=st.booleans())
    @step
    async def enqueue_by_sql(self, job, commits):
        """In a transaction that may stay open while other things happen."""
        if not self._caller.is_in_transaction():
            await self._caller.execute("BEGIN")
        await self._caller.execute("SAVEPOINT before")
        try:
            self._in_transaction.append(await self.world.enqueue_by_sql(self._caller, **self._job(job)))
        except asyncpg.PostgresError as error:
            assert isinstance(error, asyncpg.DataError) or error.sqlstate == "JY429", error
            await self._caller.execute("ROLLBACK TO before")
        if commits:
            await self._commit_the_caller()

    @rule(
        job=JOBS, how=st.sampled_from(DEBOUNCED), pauses=st.lists(st.integers(0, 2), min_size=2, max_size=4)
    )
    @step
    async def edit_again_and_again(self, job, how, pauses):
        """Some of the edits come while the job for the earlier ones runs."""
        for seconds in pauses:
            await self._send(self.world.new_enqueue(self._job(job | {"extra": how})), "is answered")
            await self.world.pass_time(timedelta(seconds=seconds))
            for server in self._servers("active"):
                await self._send(server.offer(), "is answered")

    @rule(which=PICK, fate=FATES)
    @step
    async def send_again(self, which, fate):
        if request := pick(list(self.world.requests.values()), which):
            await self._send(request, fate)

    # Operators

    @rule(
        verb=mostly(
            "retry",
            "cancel",
            "skip",
            "delete",
            "pause",
            "resume",
            "start",
            "set_priority",
            "set_args",
            "end_back_off",
        ),
        which=PICK,
        fate=FATES,
    )
    @step
    async def act(self, verb, which, fate):
        """Mostly on a job that allows it."""
        jobs = [job for job in self.world.jobs.values() if job["state"] != "completed"]
        fitting = [
            job
            for job in jobs
            if (job["state"] in UNFINISHED and job["reason"] != "unknown") != (verb == "retry")
        ]
        if job := pick(fitting if which < 9 else jobs, which):
            details = {"set_priority": {"priority": 9 * which}, "set_args": {"args": {"n": which}}}.get(
                verb, {}
            )
            await self._send(self.world.new_command("act", verb=verb, job_id=job["id"], **details), fate)

    @rule(verb=mostly("retry", "cancel", "skip", "delete", "start"), count=st.integers(2, 8), fate=FATES)
    @step
    async def act_in_bulk(self, verb, count, fate):
        ids = list(self.world.jobs)[-count:]
        command = self.world.new_command("act_in_bulk", verb=verb, job_ids=ids, chosen_at=self.world.now)
        await self._send(command, fate)

    @rule(kind=st.sampled_from(["type", "queue", "tenant"]), which=PICK, seconds=st.sampled_from([0, 3, 600]))
    @step
    async def pause(self, kind, which, seconds):
        if name := pick({"type": self.types, "queue": self.queues, "tenant": ["a", "b"]}[kind], which):
            await self.world.pause(kind, name, bool(seconds), f"{seconds}s" if seconds else None)
            self.world.rules.pauses[kind, name] = seconds and self.world.now + timedelta(seconds=seconds)

    @rule(which=PICK, name=st.sampled_from(["concurrency", "tenant_concurrency"]), most=mostly(1, 0, 3))
    @step
    async def limit_concurrency(self, which, name, most):
        await self.world.override("type", pick(self.types[:3], which), **{name: most})

    @rule(which=PICK, tenant=st.sampled_from(["a", "b"]), most=st.sampled_from([None, 0, 1, 2]))
    @step
    async def change_terms(self, which, tenant, most):
        if which % 2 and self.world.rules.get("limit", "seats", "per_tenant"):
            await self.world.override("limit", "seats", tenant, concurrency=most)
            await self._send(
                self.world.new_enqueue(*[{"type": "seated", "tenant": tenant}] * 2), "is answered"
            )
        else:
            await self.world.override("type", pick(self.types[:3], which), tenant, tenant_concurrency=most)

    @rule(tenant=st.sampled_from([None, "c"]), most=st.sampled_from([None, 2, 6]), job=JOBS)
    @step
    async def set_quota(self, tenant, most, job):
        """One tenant then runs into it."""
        await self.world.override("app", self.world.app, tenant, tenant_max_waiting=most)
        for _ in range(3 if most == 2 else 0):
            delayed = self._job(job | {"tenant": "c", "extra": {"delay": "3s"}})
            await self._send(self.world.new_enqueue(delayed), "is answered")

    @precondition(lambda self: len(self.types) > 3)
    @rule(what=st.sampled_from(["run_now", "resume_task", "enable", "disable"]), which=PICK, fate=FATES)
    @step
    async def manage_task(self, what, which, fate):
        name = pick(list(app.TASKS), which)
        if what in ("enable", "disable"):
            await self.world.override("task", name, enabled=what == "enable")
        else:
            await self._send(self.world.new_command(what, name=name), fate)

    @rule(which=PICK, rate_limit=st.sampled_from([None, 0, 1800]), fate=FATES)
    @step
    async def set_lane_rate(self, which, rate_limit, fate):
        if (queue := pick(self.queues, which)) in ("strict", "lenient"):
            await self._send(
                self.world.new_command("set_lane_rate", queue=queue, lane="", rate_limit=rate_limit), fate
            )

    @rule(fate=FATES)
    @step
    async def do_the_chores(self, fate):
        world = self.world
        await self._send(world.new_command("abort_overdue"), fate)
        stored = "SELECT ARRAY(SELECT id FROM jobyard.finished_jobs)"
        before = await world.connection.fetchval(stored)
        await Retention(world.database).delete_old_jobs()
        world.deleted |= set(before) - set(await world.connection.fetchval(stored))

    # Servers

    @rule(fate=FATES, hears_the_answer=st.booleans())
    @step
    async def offer(self, fate, hears_the_answer):
        for server in self._servers("active"):
            await self._send(server.offer(), fate if hears_the_answer else "waits for a turn")
        if not hears_the_answer:
            await self.world.owner.decide()
            await self.world.owner.commit()

    @rule(
        which=PICK,
        kinds=st.lists(OUTCOMES, min_size=1, max_size=3),
        fate=FATES,
    )
    @step
    async def end_handlers(self, which, kinds, fate):
        """Also those of a silent server, which says so only when it is back."""
        if server := pick([each for each in self._servers("active", "lost") if each.running], which):
            for lease, kind in zip(server.running, kinds, strict=False):
                end(server, lease, kind, delay=Duration(seconds=1), more=which > 9)
            if server.state == "active":
                await self._send(server.offer(), fate)

    @rule(kinds=st.lists(OUTCOMES, min_size=2, max_size=8), jobs=st.lists(JOBS, max_size=5), fate=FATES)
    @step
    async def work(self, kinds, jobs, fate):
        """A stretch of ordinary life, without which few jobs would get far."""
        world = self.world
        for job in jobs:
            await self._send(world.new_enqueue(self._job(job)), "is answered")
        for kind in kinds:
            await world.pass_time(timedelta(seconds=0.5))
            running = [
                (lease.job_id, server, lease)
                for server in self._servers("active")
                for lease in server.running
            ]
            if running:
                _, server, lease = min(running, key=lambda each: each[0])
                end(server, lease, kind, delay=Duration(seconds=1))
            for server in self._servers("active"):
                world.deliver(server.offer())
            await self._settle()
        for server in self._servers("active"):
            await self._send(server.offer(), fate)

    @rule(type=st.sampled_from(["plain", "metered_apart"]), has_new_owner=st.booleans())
    @step
    async def meet_a_busy_provider(self, type, has_new_owner):
        """The handlers ask for ever shorter back-offs, and more jobs wait for those to end."""
        world = self.world
        await self._send(world.new_enqueue(*[{"type": type, "tenant": "d"}] * 4), "is answered")
        for server in self._servers("active"):
            await self._send(server.offer(), "is answered")
        running = [(server, lease) for server in self._servers("active") for lease in server.running]
        for (server, lease), seconds in zip(
            (each for each in running if each[1].tenant == "d"), (6, 1), strict=False
        ):
            server.end(lease, "snooze", delay=Duration(seconds=seconds), hold_limit=True)
            await self._send(server.offer(), "is answered")
        if has_new_owner:
            await world.change_owner()
        for seconds in (2, 4.5):
            await world.pass_time(timedelta(seconds=seconds))
            for server in self._servers("active"):
                await self._send(server.offer(), "is answered")

    @rule(which=PICK, kind=OUTCOMES)
    @step
    async def cut_off_a_server_for_a_while(self, which, kind):
        """Its jobs may have gone to others by the time that it says how they ended."""
        if server := pick([each for each in self._servers("active") if each.running], which):
            await self._lose(server, "lost")
            for other in self._servers("active"):
                await self._send(other.offer(), "is answered")
            end(server, server.running[0], kind)
            server.state = "active"
            await self._send(server.offer(), "is answered")

    @rule(which=PICK, state=st.sampled_from(["crashed", "lost", "active"]))
    @step
    async def lose_or_find_a_server(self, which, state):
        world = self.world
        if server := pick(self._servers("lost") if state == "active" else self._servers("active"), which):
            await self._lose(server, state)
            if which % 2:
                await world.settle()

    # Schedulers, the network and time

    @rule(fate=TURNS, has_committed=st.booleans())
    @step
    async def decide_a_turn(self, fate, has_committed):
        await self._decide(fate, has_committed)

    async def _decide(self, fate, has_committed):
        """`fate` is that of the turn before, which may have committed without its scheduler knowing yet."""
        if earlier := self.world.owner.decided:
            earlier.fate = fate
            if has_committed:
                await earlier
        await self.world.owner.decide()

    @rule(
        jobs=st.lists(JOBS, min_size=1, max_size=4),
        fate=TURNS,
        has_committed=st.booleans(),
        seconds=mostly(0, 11),
    )
    @step
    async def overlap_two_turns(self, jobs, fate, has_committed, seconds):
        """The second has a copy of the first's request, and offers that need what the first has changed."""
        world, request = self.world, self.world.new_enqueue(*map(self._job, jobs))
        servers = self._servers("active")
        for offering in (servers[:1], servers[1:]):
            await world.pass_time(timedelta(seconds=seconds))
            for server in offering:
                for lease in server.running[:1]:
                    server.end(lease)
                world.deliver(server.offer())
            await self._send(request, "waits for a turn")
            await self._decide(fate, has_committed)

    @rule(fate=TURNS)
    @step
    async def commit_a_turn(self, fate):
        if not (owner := self.world.owner).decided:
            await owner.decide()
        if owner.decided:
            owner.decided.fate = fate
        await owner.commit()

    @rule(has_decided=st.booleans())
    @step
    async def change_owner(self, has_decided):
        if has_decided:
            await self.world.owner.decide()
        await self.world.change_owner()

    @precondition(lambda self: self.world.former_owner)
    @rule(which=PICK)
    @step
    async def wake_the_former_owner(self, which):
        world, former = self.world, self.world.former_owner
        await former.commit()
        if request := pick(list(world.requests.values()), which):
            world.deliver(request, former)
        await former.decide()
        await former.commit()

    @precondition(lambda self: self.world.in_flight)
    @rule(which=PICK, fate=mostly("arrives", "is lost", "is repeated later"))
    @step
    async def move_a_message(self, which, fate):
        message = pick(self.world.in_flight, which)
        if fate != "is repeated later":
            self.world.in_flight.remove(message)
        if fate != "is lost":
            self.world.deliver(message)

    @rule(seconds=mostly(1, 2, 5, 11, 61), servers_offer=st.booleans())
    @step
    async def pass_time(self, seconds, servers_offer):
        await self.world.pass_time(timedelta(seconds=seconds))
        for server in self._servers("active", "lost"):
            server.linger()
        for server in self._servers("active") if servers_offer else ():
            await self._send(server.offer(), "is answered")

    # Checks

    @invariant()
    def memory_is_what_the_tables_say(self):
        owner = self.world.owner
        if owner.state and not owner.decided:
            self.runner.run(check_memory(self.world.connection, owner.state))

    def teardown(self):
        try:
            if self.world and not sys.exception():
                self.runner.run(self._finish_all())
                self.runner.run(check_nothing_is_left(self.world))
                self._on_end(self.world)
        finally:
            for job in self.world.jobs.values() if self.world and sys.exception() else ():
                note("# " + ", ".join(f"{name} {job[name]}" for name in _SHOWN if job[name]))
            self.runner.run(self._stack.aclose())

    async def _finish_all(self):
        """Once every fault has healed, and an operator has lifted what holds jobs, all of them end."""
        world = self.world
        await self._commit_the_caller()
        await world.settle()
        for (kind, name), until in list(world.rules.pauses.items()):
            if until:
                await world.pause(kind, name, paused=False)
        world.rules.pauses.clear()
        for (kind, name, setting, tenant), most in list(world.rules.values.items()):
            if most == 0 and "concurrency" in setting:
                await world.override(kind, name, tenant, **{setting: 1})
        for name in app.TASKS if len(self.types) > 3 else ():
            await world.override("task", name, enabled=False)
        for queue in {"strict", "lenient"}.intersection(self.queues):
            await self._ask("set_lane_rate", queue=queue, lane="")
        for server in self._servers("lost"):
            server.state = "active"
        for _ in range(300):
            world.call_the_roll()
            await world.settle()
            left = [job for job in world.jobs.values() if job["state"] in UNFINISHED or job["lane_role"]]
            if not (left := left or [job for job in world.jobs.values() if winds_down(job)]):
                return
            for job in left:
                await self._help_to_end(job)
            await world.pass_time(timedelta(seconds=6))
            for server in self._servers("active"):
                for lease in server.running:
                    await self._end_handler(server, lease)
                world.deliver(server.offer())
        raise AssertionError(f"these never end: {[(job['id'], job['state'], job['reason']) for job in left]}")

    async def _help_to_end(self, job):
        if job["lane_role"] == "blocking" or job["reason"] == "unknown":
            await self._ask("act", verb="skip", job_id=job["id"])
        elif job["paused"] and job["state"] == "waiting":
            await self._ask("act", verb="resume", job_id=job["id"])

    async def _end_handler(self, server, lease):
        server.end(lease)

    def _job(self, drawn):
        job = (
            drawn | drawn["extra"] | {"type": self.types[drawn["type"]], "queue": self.queues[drawn["queue"]]}
        )
        known = sorted({*self.world.accepted, *self._in_transaction})
        job["depends_on"] = [
            pick(known, number) for number in job["depends_on"] if known and number < 5
        ] or None
        job["deadline"] = job.get("deadline") and self.world.now + timedelta(seconds=job["deadline"])
        job["key"], job["always"] = job["queue"] and job["key"], job["depends_on"] and job.get("always")
        if job["type"] not in app.TASKS:
            job["args"] = {"n": next(self._edits)} | ({"host": job["host"]} if job["host"] else {})
        if "debounce" in job:
            job["depends_on"] = job["always"] = None
        return {
            name: each for name, each in job.items() if each is not None and name not in ("extra", "host")
        }

    async def _send(self, message, fate):
        world = self.world
        if hasattr(message, "key"):
            world.requests[message.key] = message
        if fate not in ("is lost", "is delayed"):
            world.deliver(message)
        if fate in ("is answered", "is repeated later"):
            await self._settle()
        if fate in ("is delayed", "is repeated later"):
            world.in_flight.append(message)

    async def _lose(self, server, state):
        world, server.state = self.world, state
        if state == "crashed":
            world.add_server(server.facts.slots, server.facts.types).wants_ahead = server.wants_ahead
        await world.pass_time(LEASE + timedelta(seconds=1) if state == "lost" else timedelta())
        world.call_the_roll()

    async def _settle(self):
        """Messages that are delayed stay so."""
        delayed, self.world.in_flight = self.world.in_flight, []
        await self.world.settle()
        self.world.in_flight = delayed

    async def _ask(self, command, **fields):
        await self._send(self.world.new_command(command, **fields), "is answered")

    async def _commit_the_caller(self):
        if self._caller.is_in_transaction():
            await self._caller.execute("COMMIT")
        self.world.accepted.update(self._in_transaction)
        self._in_transaction.clear()

    def _servers(self, *states):
        return [server for server in self.world.servers.values() if server.state in states]
