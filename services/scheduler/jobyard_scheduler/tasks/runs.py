"""Keeps tasks in step with their definitions and their runs, and makes the runs that are due."""

from copy import copy
from datetime import timedelta
from itertools import islice

from jobyard.messages.jobs import Origin
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs import rows
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.new_jobs import as_run, make_job
from jobyard_scheduler.jobs.phases import Finished, Lost
from jobyard_scheduler.jobs.retrying import in_its_lane
from jobyard_scheduler.jobs.transitions import ended, stopped, with_ending
from jobyard_scheduler.tasks import error_pause, rules
from jobyard_scheduler.tasks.schedules import next_tick, run_expires_at
from jobyard_scheduler.tasks.state import TaskState
from jobyard_server.catalog.defined import Task
from jobyard_server.database.statements import Statements, Writes

_COLUMNS = TaskState.__struct_fields__
sql = Statements(
    __file__, columns=", ".join(_COLUMNS), excluded=", ".join(f"excluded.{name}" for name in _COLUMNS)
)

_MOST_TASKS = 1_000
_LATE = timedelta(seconds=2)


async def review_tasks(turn: Turn) -> None:
    """Looks at the tasks whose definition has changed, or that this owner has not seen yet."""
    to_review = turn.state.tasks_to_review
    broken = turn.work.broken
    if broken and broken[0] == "task" and (task := turn.catalog.tasks_by_id.get(broken[1])):
        rules.set_aside(turn, task)
    for task_id in sorted(islice(to_review, _MOST_TASKS)):
        if not turn.may_do(("task", task_id)):
            continue
        to_review.remove(task_id)
        if task := turn.catalog.tasks_by_id.get(task_id):
            rules.set_alarm(turn, task, rules.state_of(turn, task))
        else:
            rules.forget(turn, task_id)
    turn.is_unfinished |= bool(to_review)


async def skip_unwanted_runs(turn: Turn) -> None:
    """Those of tasks that have just been disabled, retired or deleted. One that has started finishes."""
    unwanted, turn.unwanted_runs = turn.unwanted_runs, []
    for job in await turn.load(unwanted):
        if job.state == "waiting" and job.attempt == 0:
            change(turn, job, ended(job, turn, "skipped", "disabled"))


async def follow_runs(turn: Turn) -> None:
    """Tells tasks of the runs that have moved."""
    moved, turn.dirty_runs = turn.dirty_runs, {}
    endings, returned, windows = [], [], {}
    for job in map(turn.jobs.__getitem__, moved):
        if not (task := turn.catalog.tasks_by_id.get(job.task_id or 0)):
            continue
        state = rules.state_of(turn, task)
        if not isinstance(job.phase, Finished):
            returned.append((task, job))
        elif state.run_id == job.id:
            endings.append((task, job))
            if error_pause.needs_window(state, bool(rules.has_failed(job)), turn.now, task.settings):
                windows[task.id] = error_pause.window_start(state, turn.now, task.settings)
    oldest = {}
    if windows:
        found = await sql.oldest_in_windows.rows(
            await turn.connection(), ids=list(windows), starts=list(windows.values())
        )
        oldest = {task_id: error_pause.Tally(runs, failures) for task_id, runs, failures in found}
    for task, job in endings:
        rules.run_ended(turn, task, job, oldest.get(task.id), wants_more=moved[job.id])
    for task, job in returned:
        rules.run_moved(turn, task, job)


async def ring_alarms(turn: Turn) -> None:
    """Stops the runs that have passed their run timeout, and makes those that are due."""
    now, known, ringing = turn.now, turn.catalog.tasks_by_id, []
    for task_id in turn.state.alarms.take_due(now, _MOST_TASKS):
        if not turn.may_do(("task", task_id)):
            turn.state.alarms.set(task_id, now)
        elif task_id in known:
            ringing.append((known[task_id], rules.state_of(turn, known[task_id])))
    if not ringing:
        return
    expired = [state for task, state in ringing if (at := run_expires_at(task, state)) and at <= now]
    for job in await turn.load(state.run_id for state in expired if state.run_id):
        # A held run waits for a person or its server. If it starts again, so does its clock.
        if not isinstance(job.phase, Lost):
            change(turn, job, stopped(job, turn, "run_timeout"))
        # So that the run does not time out again while its handler stops.
        turn.state.tasks[job.task_id or 0].run_started_at = None
    await follow_runs(turn)
    due = [(task, state) for task, state in ringing if state.next_run_at and state.next_run_at <= now]
    undecided = {task.id for task, state in due if _awaits_word_of_last_run(turn, state)}
    due = [(task, state) for task, state in due if task.id not in undecided]
    job_ids = await rows.sql.new_ids.value(turn.early_connection, count=len(due)) if due else []
    for (task, state), job_id in zip(due, job_ids, strict=True):
        _make_due_run(turn, task, state, job_id)
    for task, state in ringing:
        rules.replan(turn, task, state)
    for task_id in undecided:
        turn.state.alarms.set(task_id, now + timedelta(milliseconds=250))


def _awaits_word_of_last_run(turn: Turn, state: TaskState) -> bool:
    """After an outage, the last run may have ended long ago on a server that has yet to say so."""
    run, due = turn.state.leased.get(state.run_id or 0), state.next_run_at
    if not (run and run.lease and run.state == "running" and due and turn.now - due > _LATE):
        return False
    offer = turn.state.latest_offers.get(run.lease.server_id)
    return not offer or offer.at < due or turn.now - offer.at > _LATE


def _make_due_run(turn: Turn, task: Task, state: TaskState, job_id: int) -> None:
    """However many ticks have passed, they get one run. It is skipped if the last run is unfinished."""
    identity, new = task.creator or f"task:{turn.app}", as_run(turn, task)
    new.run_at = state.next_run_at
    job = make_job(turn, new, Origin(caller=identity, started_by=identity), job_id, task)
    if (tick := next_tick(task, state)) and tick <= turn.now:
        state.ticks_from = turn.now
    if state.run_id:
        rules.announce(turn, task, "due", job, scheduled_at=job.run_at)
        change(turn, None, with_ending(ended(job, turn, "skipped", "overlap"), duplicate_of=state.run_id))
    else:
        begin_run(turn, task, job)


def begin_run(turn: Turn, task: Task, job: Job) -> None:
    rules.announce(turn, task, "due", job, scheduled_at=job.run_at or turn.now)
    rules.run_moved(turn, task, change(turn, None, in_its_lane(turn, job)))


def add_writes(writes: Writes, turn: Turn) -> None:
    # Copies, because the next turn may change the states before these are sent.
    if kept := [copy(state) for state in turn.tasks.values() if state]:
        writes.add(sql.write, app=turn.app, states=kept)
    writes.add_any(sql.add_tallies, turn.tallies, now=turn.now)
    if gone := [task_id for task_id, state in turn.tasks.items() if not state]:
        writes.add(sql.delete, ids=gone)
        writes.add(sql.delete_averages, app=turn.app, names=[f"#{task_id}" for task_id in gone])
