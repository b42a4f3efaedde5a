"""Faults that the simulation must find. Each replaces a piece of one function's source."""

import inspect
import textwrap
from contextlib import contextmanager
from types import CodeType

from jobyard_scheduler.dependencies import rules as dependency_rules
from jobyard_scheduler.dispatch import claims, handout, offers
from jobyard_scheduler.engine import loading, state, writing
from jobyard_scheduler.flows import calls, flow, following
from jobyard_scheduler.flows import rules as flow_rules
from jobyard_scheduler.jobs import debounce, transitions
from jobyard_scheduler.lanes import rules as lane_rules
from jobyard_scheduler.lanes import settling
from jobyard_scheduler.limits import quota
from jobyard_scheduler.tasks import runs
from jobyard_server.limits import gates, kinds
from jobyard_server.ordering import ready

PLANTED = {
    "any attempt's outcome counts": (
        state.AppState.attempt,
        "job.phase.lease.token == token",
        "True",
    ),
    "a fenced turn answers all the same": (writing.commit, "raise Superseded from None", "return"),
    "a repeat is missed while its first copy commits": (loading.open_turn, "earlier is not None", "False"),
    "a new owner forgets the starts under a rate limit": (
        loading.load_state,
        "await _load_starts(connection, state)",
        "pass",
    ),
    "a gate stays shut when a job ends": (state.AppState._count, "change < 0", "False"),
    "a job that claims slots takes no start": (gates.Gates.add_running, "and not has_begun", "and False"),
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
    "a lane forgets its last start": (settling.settle_lanes, "if lane not in paces:", "if True:"),
    "a failed dependency counts as met": (
        dependency_rules.status_of,
        'parent.state == "completed"',
        'parent.state != "canceled"',
    ),
    "a debounced job keeps its first arguments": (
        debounce.take_in,
        "arguments.store(turn, job, new.args)",
        "pass",
    ),
    "a successor does not wait": (debounce.as_debounced, "job, holders, always", "job, [], always"),
    "a new owner forgets the back-offs": (loading.load_state, ".get(app, {})", ".get(None, {})"),
    "a later back-off shortens an earlier one": (gates.Gates.back_off, "max(until, ", "min(until, "),
    "a back-off ends in a burst": (gates.Gates.space_after_start, " + gate.period / gate.most", ""),
    "a quota lets one more in": (quota.over_quota, "count > most", "count > most + 1"),
    "all tenants have the same terms": (kinds._gates_of_limit, "settings_for(tenant", "settings_for(None"),
    "a task misses the retry of its run": (runs.follow_runs, "returned.append((task, job))", "pass"),
    "a turn stores the next turn's state of a task": (runs.add_writes, "copy(state)", "state"),
    "a repeated call is stored anew": (calls.store_calls, "call.position >= (", "True or ("),
    "a wait misses a signal that has come": (flow_rules.after_call, "if has_signal", "if False"),
    "a signal can be taken again": (calls._store, '"taken"', '"untaken"'),
    "a flow wakes before its last child has ended": (
        flow_rules.after_children,
        "if children.are_over",
        "if shifts",
    ),
    "a child outlives its flow": (following.cancel_child, "not stop_of(job)", "False"),
    "a flow that completes is undone": (flow.Flow.winding_down, ' and state != "completed"', ""),
    "a lane goes on before the undo": (
        transitions.ended,
        '"first" if flow.winds_down',
        "role if flow.winds_down",
    ),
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
