"""What the scheduler keeps of a task."""

from datetime import datetime

from msgspec import Struct


class TaskState(Struct, kw_only=True):
    """Fields are named after the columns of `jobyard.task_states`."""

    task_id: int
    revision: int = 0
    """The version of the app's definitions that `next_run_at` was worked out from."""
    schedule: str | None = None
    """Its cron and zone when last looked at, by which a change shows. None while it is switched off."""
    ticks_from: datetime
    """Ticks up to this moment have had their run, or get none."""
    triggered_at: datetime | None = None
    """Since when it is due out of turn: its last run had more to do, or the task before it completed."""
    next_run_at: datetime | None = None

    run_id: int | None = None
    run_started_at: datetime | None = None
    last_end_at: datetime | None = None
    last_success_at: datetime | None = None

    runs: int = 0
    failures: int = 0
    """These two only rise. The error window holds the difference from their values at its start."""
    last_failure_at: datetime | None = None
    window_from: datetime | None = None
    """Runs that ended before this are in no error window."""
    paused_at: datetime | None = None
    streak: int = 0
    """Failed runs in a row."""
    suspended: bool = False
