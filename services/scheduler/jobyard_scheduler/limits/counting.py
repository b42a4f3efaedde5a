"""Notes what jobs do at their gates, in the counters and for the tables."""

from datetime import datetime

from jobyard.errors import Conflict
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job
from jobyard_server.limits.gates import BackOff, Start


def count_start(turn: Turn, job: Job, at: datetime, jobs: int) -> None:
    """Counts a start under the job's rate limits. With -1, takes back the start of a job that never began."""
    gates = turn.state.gates
    for gate in gates.of(*job.at_gates):
        if gate.key.kind == "rate":
            start = Start(gate.key.name, job.tenant or "", gate.key.key or "", at, jobs)
            turn.starts[start[:4]] += jobs
            gates.add_start(start)
            turn.state.ready.open([gate.key] if jobs < 0 else ())


def space_starts(turn: Turn, job: Job) -> None:
    for gate in turn.state.gates.of(*job.at_gates):
        if turn.state.gates.space_after_start(gate):
            turn.back_offs[gate.key] = None


def back_off(turn: Turn, job: Job, until: datetime) -> None:
    for gate in turn.state.gates.of(*job.at_gates):
        if gate.key.kind == "back_off":
            turn.state.gates.back_off(gate, until)
            turn.back_offs[gate.key] = None


def end_back_offs(turn: Turn, job: Job) -> None:
    """Ends the back-offs that hold this job, for all jobs that share them."""
    gates = turn.state.gates
    if not (keys := [gate.key for gate in gates.of(*job.at_gates) if gates.back_off_at(gate.key)]):
        raise Conflict(f"job {job.id} is under no back-off, so nothing was done")
    gates.back_offs |= dict.fromkeys(keys, BackOff(turn.now, 0, turn.now))
    turn.back_offs |= dict.fromkeys(keys)
    turn.state.ready.open(keys)
