"""Faults that the simulation must find. Each replaces a piece of one function's source."""

import inspect
import textwrap
from contextlib import contextmanager
from types import CodeType

from jobyard_scheduler.dependencies import rules as dependency_rules
from jobyard_scheduler.dispatch import claims, handout, offers, ready
from jobyard_scheduler.engine import closing, opening, state
from jobyard_scheduler.jobs import transitions
from jobyard_scheduler.lanes import rules as lane_rules
from jobyard_scheduler.lanes import settling
from jobyard_scheduler.tasks import runs
from jobyard_server.limits import gates

PLANTED = {
    "any attempt's outcome counts": (
        state.AppState.attempt,
        "job.phase.lease.token == token",
        "True",
    ),
    "a fenced turn answers all the same": (closing.commit, "raise Superseded from None", "return"),
    "a repeat is missed while its first copy commits": (opening.open_turn, "earlier is not None", "False"),
    "a new owner forgets the starts under a rate limit": (
        opening.load_state,
        "state.gates.add_start(Start(*row))",
        "pass",
    ),
    "a gate stays shut when a job ends": (state.AppState._count, "change < 0", "False"),
    "a job that claims slots takes no start": (gates.Gates.add_running, "and has_begun", ""),
    "a job is read twice into its bucket": (
        claims._Claims._take_in,
        "if not (turn.changed(job.id) or",
        "if not (job.id in turn.jobs or",
    ),
    "an early job goes to the back of its bucket": (
        ready.ReadyIndex.add,
        "insort(bucket.jobs, job, key=position_of)",
        "bucket.jobs.append(job)",
    ),
    "a lease that never began counts as an attempt": (transitions.taken_back, "attempt=attempt, ", ""),
    "a lease that was lost on its way is not taken back": (
        offers._reconcile,
        "elif not isinstance(job.phase, Lost):",
        "elif False:",
    ),
    "a job starts after its deadline": (handout.Handout.give, "is_overdue(job, turn.now)", "False"),
    "a failure does not block its lane": (lane_rules.role_after_end, "and job.attempt and", "and False and"),
    "a lane forgets its last start": (settling.settle_lanes, "if not is_paced:", "if True:"),
    "a failed dependency counts as met": (
        dependency_rules.standing_of,
        'parent.state == "completed"',
        'parent.state != "canceled"',
    ),
    "a task misses the retry of its run": (runs.follow_runs, "returned.append((task, job))", "pass"),
    "a turn stores the next turn's state of a task": (runs.add_writes, "copy(state)", "state"),
}


@contextmanager
def planted(name):
    function, right, wrong = PLANTED[name]
    source, original = textwrap.dedent(inspect.getsource(function)), function.__code__
    assert source.count(right) == 1, f"{function.__qualname__} has changed: plant this fault anew"
    module = compile(source.replace(right, wrong), original.co_filename, "exec")
    function.__code__ = next(each for each in module.co_consts if isinstance(each, CodeType))
    try:
        yield
    finally:
        function.__code__ = original
