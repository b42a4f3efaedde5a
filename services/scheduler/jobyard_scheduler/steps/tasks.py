"""Keeps tasks in step with their definitions and their runs, and makes the runs that are due."""

from datetime import timedelta

from jobyard.messages.fields import UNFINISHED
from jobyard_scheduler.rules import error_pause, tasks
from jobyard_scheduler.rules.runs import awaits_word_of_last_run, make_due_run
from jobyard_scheduler.rules.schedules import run_expires_at
from jobyard_scheduler.rules.transitions import end, stop
from jobyard_scheduler.store import jobs
from jobyard_scheduler.store.tasks import oldest_in_windows
from jobyard_scheduler.turn import Turn

_MOST_TASKS = 1_000


async def review_tasks(turn: Turn) -> None:
    """Looks at the tasks whose definition has changed, or whose state another scheduler has."""
    changes, board = turn.changes, turn.changes.board
    for _ in range(min(len(board.tasks_to_review), _MOST_TASKS)):
        task_id = board.tasks_to_review.pop()
        if task := changes.catalog.tasks_by_id.get(task_id):
            tasks.set_alarm(changes, task, tasks.state_of(changes, task))
        else:
            tasks.forget(changes, task_id)
    turn.unfinished |= bool(board.tasks_to_review)


async def skip_unwanted_runs(turn: Turn) -> None:
    """One that has started finishes."""
    unwanted, turn.changes.unwanted_runs = turn.changes.unwanted_runs, []
    for job in await turn.load(unwanted):
        if job.state == "waiting" and job.attempt == 0:
            end(turn.changes, job, "skipped", "disabled")


async def follow_runs(turn: Turn) -> None:
    """Tells tasks of the runs that have started or ended since the last call."""
    changes = turn.changes
    moved, changes.moved_runs = changes.moved_runs, {}
    ended, windows = [], {}
    for job in moved.values():
        task = changes.catalog.tasks_by_id.get(job.task_id or 0)
        if not task or (state := tasks.state_of(changes, task)).run_id != job.id:
            continue
        if job.state == "running":
            tasks.run_started(changes, task, job)
        elif job.state == "waiting" and not job.attempt:
            tasks.run_taken_back(changes, task)
        elif job.state not in UNFINISHED:
            ended.append((task, job))
            if error_pause.needs_window(state, bool(tasks.has_failed(job)), changes.now, task.settings):
                windows[task.id] = error_pause.window_start(state, changes.now, task.settings)
    oldest = await oldest_in_windows(await turn.connection(), windows) if windows else {}
    for task, job in ended:
        tasks.run_ended(changes, task, job, oldest.get(task.id))


async def ring_alarms(turn: Turn) -> None:
    """Stops the runs that have passed their run timeout, and makes those that are due."""
    changes, now = turn.changes, turn.changes.now
    known = changes.catalog.tasks_by_id
    ringing = [known[each] for each in changes.board.alarms.take_due(now, _MOST_TASKS) if each in known]
    if not ringing:
        return
    states = [(task, tasks.state_of(changes, task)) for task in ringing]
    expired = [state for task, state in states if (at := run_expires_at(task, state)) and at <= now]
    for job in await turn.load([state.run_id for state in expired if state.run_id]) if expired else ():
        # A held run waits for a person or its server. If it starts again, so does its clock.
        if job.reason != "unknown":
            stop(changes, job, "run_timeout")
        # Its clock has done its work, and must not ring again while the handler stops.
        changes.board.tasks[job.task_id or 0].run_started_at = None
    await follow_runs(turn)
    due = [task for task, state in states if state.next_run_at and state.next_run_at <= now]
    undecided = {task.id for task in due if awaits_word_of_last_run(changes, task)}
    due = [task for task in due if task.id not in undecided]
    for task, job_id in zip(due, await jobs.new_ids(await turn.connection(), len(due)), strict=True):
        make_due_run(changes, task, job_id)
    for task, state in states:
        tasks.replan(changes, task, state)
    for task_id in undecided:
        changes.board.alarms.set(task_id, now + timedelta(milliseconds=250))
