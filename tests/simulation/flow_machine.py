"""The state machine, with all that handlers, senders of signals and operators can do to flows."""

from contextlib import suppress
from datetime import timedelta
from itertools import count

import asyncpg
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from jobyard_scheduler.flows import circles
from jobyard_scheduler.maintenance import housekeeping
from tests.simulation.checks import UNFINISHED
from tests.simulation.flow_checks import FlowWorld
from tests.simulation.flow_handler import Ends, Handler
from tests.simulation.machine import FATES, JOBS, PICK, Machine, mostly, pick, step

CHILDREN = st.fixed_dictionaries(
    {
        "type": st.integers(0, 2),
        "queue": mostly(None, 0, 1),
        "extra": mostly({}, {"unique": "u"}, {"idempotency_key": "i"}, {"delay": "3s"}),
        "program": mostly(None, 0, 1),
    }
)
CALLS = st.one_of(
    st.tuples(st.just("step"), st.none()),
    st.tuples(st.just("sleep"), st.sampled_from([0, 2, 20])),
    st.tuples(st.just("wait_for"), st.sampled_from([None, 2, 20])),
    st.tuples(st.sampled_from(["run", "run", "undo"]), st.lists(CHILDREN, min_size=1, max_size=1)),
    st.tuples(st.just("run_all"), st.lists(CHILDREN, max_size=5)),
)
ENDS = mostly("completed", "completed", "fail", "error", "changed")
ROUNDS = st.tuples(ENDS, mostly(None, "no answer arrives", "signal", "cancel", "retry", "retry_children"))


def has_flows(machine):
    return bool(machine.programs)


class FlowMachine(Machine):
    world_class = FlowWorld

    def __init__(self, database, on_end):
        super().__init__(database, on_end)
        self.programs = []
        """A job's label says which it runs. A child can only run an earlier one."""
        self._handlers, self._values = {}, count(1)

    @rule(
        job=JOBS,
        undos=st.lists(CHILDREN, max_size=2),
        calls=st.lists(CALLS, min_size=1, max_size=4),
        waits=mostly([], [("wait_for", None)], [("wait_for", 2)]),
        fails=st.booleans(),
        rounds=st.lists(ROUNDS, min_size=3, max_size=10),
        fate=FATES,
    )
    @step
    async def start_a_flow(self, job, undos, calls, waits, fails, rounds, fate):
        calls = [*(("undo", [each]) for each in undos), *waits, *calls, *[("fail", None)] * fails]
        program = [(kind, list(map(self._child, of)) if isinstance(of, list) else of) for kind, of in calls]
        self.programs.append(program)
        labels = {"program": str(len(self.programs) - 1)}
        await self._send(self.world.new_enqueue(self._job(job) | {"labels": labels}), "is answered")
        await self._run_handlers(rounds, fate)

    @precondition(has_flows)
    @rule(rounds=st.lists(ROUNDS, min_size=1, max_size=10), fate=FATES)
    @step
    async def go_on_with_flows(self, rounds, fate):
        await self._run_handlers(rounds, fate)

    @precondition(has_flows)
    @rule(which=PICK, fits=mostly(True, False), fate=FATES, by_sql=mostly(False, True))
    @step
    async def signal(self, which, fits, fate, by_sql):
        flows = [job for job in self._flows() if which > 9 or job["state"] in UNFINISHED]
        if not (job := pick(flows, which)):
            return
        value = next(self._values) * (1 if fits else -1)
        if not by_sql:
            await self._send(self.world.new_command("signal", job_id=job["id"], name="go", value=value), fate)
            return
        with suppress(asyncpg.ObjectNotInPrerequisiteStateError, asyncpg.NoDataFoundError):
            await self.world.connection.execute(
                "SELECT jobyard.signal($1, 'go', $2::text::json)", job["id"], str(value)
            )
            self.world.signals_sent[value] = job["id"]

    @precondition(has_flows)
    @rule(
        verb=st.sampled_from(["cancel", "retry", "from_step", "retry_children", "start", "resume", "delete"]),
        which=PICK,
        position=st.integers(0, 3),
        fate=FATES,
    )
    @step
    async def act_on_a_flow(self, verb, which, position, fate):
        has_ended = verb in ("retry", "from_step")
        if job := pick(
            [job for job in self._flows() if (job["state"] not in UNFINISHED) == has_ended], which
        ):
            asked = (
                {"verb": "retry", "from_step": f"call-{position}"} if verb == "from_step" else {"verb": verb}
            )
            await self._send(self.world.new_command("act", job_id=job["id"], **asked), fate)

    async def _run_handlers(self, rounds, fate):
        """In each round, every handler goes on to its next call, and one that has none left ends so."""
        world = self.world
        for number, (end, twist) in enumerate(rounds, 1):
            await world.pass_time(timedelta(seconds=0.3))
            for server in self._servers("active", "lost"):
                for lease in server.running:
                    await self._go_on(server, lease, end)
            await self._twist(twist)
            for server in self._servers("active"):
                await self._send(server.offer(), fate if number == len(rounds) else "waits for a turn")
            if number < len(rounds):
                await self._settle()

    async def _twist(self, twist):
        """Comes between the handlers' calls and their offers, where other rules would seldom hit."""
        world = self.world
        if twist == "no answer arrives":
            for server in self._servers("active"):
                world.deliver(server.offer())
            sent = len(world.in_flight)
            await world.owner.take_turn()
            del world.in_flight[sent:]
        for job in self._flows()[-4:]:
            if twist == "signal" and job["state"] in UNFINISHED:
                await self._ask("signal", job_id=job["id"], name="go", value=next(self._values))
            elif (twist in ("cancel", "retry_children") and job["reason"] == "children") or (
                twist == "retry" and job["state"] in ("failed", "canceled")
            ):
                await self._ask("act", verb=twist, job_id=job["id"])

    async def _go_on(self, server, lease, end="completed"):
        if lease.token in server.calls or lease.token not in server.held:
            return
        if not (lease.labels and "program" in lease.labels):
            server.end(lease, "completed" if end == "changed" else end)
            return
        program = self.programs[int(lease.labels["program"])]
        handler = self._handlers.setdefault(lease.token, Handler(self.world, lease, program))
        answer = server.answers.pop(lease.token, None)
        if (answer and answer.error and not answer.deadlock) or lease.job_id in self.world.deleted:
            assert lease.job_id in self.world.deleted or "has been deleted" in answer.error, answer.error
            server.end(lease, "fail")
            return
        try:
            server.call(lease, call := await handler.calls.asend(answer))
        except Ends as ending:
            server.end(lease, end if ending.args[0] == "completed" else ending.args[0])
            return
        if call.kind == "wait_for" and lease.token % 2:
            # Just after the handler has looked for one.
            await self._ask("signal", job_id=lease.job_id, name="go", value=next(self._values))

    async def _end_handler(self, server, lease):
        await self._go_on(server, lease)

    async def _help_to_end(self, job):
        if job["reason"] == "signal":
            await self._ask("signal", job_id=job["id"], name="go", value=next(self._values))
        elif job["reason"] == "changed":
            await self._ask("act", verb="resume", job_id=job["id"])
        else:
            if await circles.sql.flows.value(
                self.world.connection, apps=[self.world.app], after=job["id"] - 1, most=1
            ) == [job["id"]]:
                for _, command in await circles.circles_from(self.world.connection, [job["id"]]):
                    await self._send(command, "is answered")
            await super()._help_to_end(job)

    async def _finish_all(self):
        await super()._finish_all()
        connection = self.world.connection
        while await housekeeping.sql.flows.value(connection, most=10):
            pass
        for table, column in (("calls", "job_id"), ("children", "flow_id"), ("signals", "job_id")):
            orphans = (
                f"SELECT count(*) FROM jobyard.{table} WHERE {column} NOT IN (SELECT id FROM jobyard.jobs)"
            )
            assert not await connection.fetchval(orphans), f"deleted jobs have left {table}"

    def _flows(self):
        return [job for job in self.world.jobs.values() if job["labels"]]

    def _child(self, drawn):
        job = {"type": self.types[drawn["type"]], **drawn["extra"]}
        if drawn["queue"] is not None and self.queues[drawn["queue"]]:
            job["queue"] = self.queues[drawn["queue"]]
        if drawn["program"] is not None and drawn["program"] < len(self.programs):
            job["labels"] = {"program": str(drawn["program"])}
        return job
