"""When a task is next due."""

from datetime import datetime, timedelta

from jobyard.cron import Cron
from jobyard_scheduler.tasks.state import TaskState
from jobyard_server.catalog.defined import Task


def makes_runs(task: Task, state: TaskState) -> bool:
    return task.settings.enabled and not (task.retired or task.problem or state.suspended)


def next_tick(task: Task, state: TaskState) -> datetime | None:
    """Ticks during an error pause get no run. The first one after it is the trial."""
    settings = task.settings
    if not settings.cron:
        return None
    resumes = state.paused_at + settings.error_pause if state.paused_at else state.ticks_from
    return Cron(settings.cron, settings.timezone).after(max(state.ticks_from, resumes))


def next_run_at(task: Task, state: TaskState, cycle: timedelta) -> datetime | None:
    if not makes_runs(task, state):
        return None
    settings, times = task.settings, [next_tick(task, state)]
    if not state.run_id:
        times.append(state.triggered_at)
        if settings.every is not None:
            times.append(
                state.last_end_at + max(settings.every, cycle) if state.last_end_at else state.ticks_from
            )
    due = min(filter(None, times), default=None)
    return max(due, state.paused_at + settings.error_pause) if due and state.paused_at else due


def run_expires_at(task: Task, state: TaskState) -> datetime | None:
    if state.run_started_at and task.settings.run_timeout:
        return state.run_started_at + task.settings.run_timeout
    return None
