"""When a task that keeps failing pauses, and when it is suspended."""

from datetime import datetime
from typing import Literal, NamedTuple

from jobyard.messages.settings import TaskSettings
from jobyard_scheduler.tasks.state import TaskState

Verdict = Literal["paused", "suspended", "resumed"]


class Tally(NamedTuple):
    """A task's counts just before some run ended."""

    runs: int
    failures: int


def window_start(state: TaskState, now: datetime, settings: TaskSettings) -> datetime:
    """Runs that ended after this moment are in the window."""
    start = now - settings.error_window
    return max(start, state.window_from) if state.window_from else start


def needs_window(state: TaskState, failed: bool, now: datetime, settings: TaskSettings) -> bool:
    """Without a failure in it, the window cannot pause the task, and need not be read."""
    has_failure = failed or (
        state.last_failure_at is not None and state.last_failure_at > window_start(state, now, settings)
    )
    return settings.auto_pause and not state.paused_at and has_failure


def after_run(
    state: TaskState, failed: bool, now: datetime, settings: TaskSettings, oldest: Tally | None
) -> Verdict | None:
    """Counts a run that succeeded or failed. `oldest` is that of the first earlier run in the window."""
    first = oldest or Tally(state.runs, state.failures)
    is_trial, judged = state.paused_at is not None, needs_window(state, failed, now, settings)
    if settings.auto_pause:
        state.runs += 1
        state.failures += failed
    state.streak = state.streak + 1 if failed else 0
    state.last_failure_at = now if failed else state.last_failure_at
    if failed and not state.suspended and 0 < settings.suspend_after <= state.streak:
        state.suspended = True
        return "suspended"
    if is_trial and not failed:
        end_pause(state, now)
        return None if state.suspended else "resumed"
    runs, failures = state.runs - first.runs, state.failures - first.failures
    if is_trial or (
        judged and runs >= settings.min_runs and 100 * failures >= settings.failure_threshold * runs
    ):
        state.paused_at = now
        return "paused"
    return None


def end_pause(state: TaskState, now: datetime) -> None:
    """The task starts again with an empty window, and does not make up for the ticks of its pause."""
    state.ticks_from = now if state.paused_at else state.ticks_from
    state.paused_at, state.window_from = None, now
