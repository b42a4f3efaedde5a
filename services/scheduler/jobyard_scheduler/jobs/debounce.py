"""Makes one job of the enqueues that have `debounce` and the same unique key."""

from datetime import datetime

from msgspec.structs import replace

from jobyard.messages.jobs import NewJob
from jobyard_scheduler.dependencies.following import depend
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs import arguments
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.transitions import takes_later_enqueues, waiting, with_args


def taker_among(holders: list[Job]) -> Job | None:
    """The job that takes in a new enqueue: of those that have not started, the successor if there is one.

    Both can be waiting, when the first one's lease was taken back after it had got a successor.
    """
    return max(filter(takes_later_enqueues, holders), key=lambda job: job.unmet, default=None)


def take_in(turn: Turn, job: Job, new: NewJob) -> None:
    """Gives the job the new arguments, deadline and start. It gets their type too, which may be an alias."""
    arguments.store(turn, job, new.args)
    latest = replace(job, type=new.type, deadline=new.deadline, newest_only=False)
    latest = with_args(latest, new.args, turn.catalog)
    change(turn, job, waiting(latest, turn.now, run_at=_start_of(job, new, turn.now)))


def as_debounced(turn: Turn, job: Job, new: NewJob, holders: list[Job]) -> Job:
    """For a job that is being admitted. It is the successor of one that has its key."""
    number = 1 - (holders[0].debounce or 0) if holders else 0
    job = replace(job, debounce=number, run_at=_start_of(job, new, turn.now))
    return depend(turn, job, holders, always=True)


def _start_of(job: Job, new: NewJob, now: datetime) -> datetime:
    assert new.debounce is not None
    quiet_at = now + new.debounce
    return quiet_at if new.max_delay is None else min(quiet_at, job.created_at + new.max_delay)
