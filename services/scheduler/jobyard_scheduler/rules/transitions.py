"""The steps of a job's life that the other rules are made of."""

import random
from datetime import datetime
from typing import Literal

from jobyard.messages.codec import convert
from jobyard.messages.events import JobEvent
from jobyard.messages.leases import Server
from jobyard_scheduler.rules import lanes
from jobyard_scheduler.rules.changes import AttemptRow, Changes
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.letters import Letter
from jobyard_scheduler.rules.placement import Pace, place

Ending = Literal["completed", "failed", "timed_out", "canceled", "skipped"]

ISOLATED_AFTER_LOSSES = 2
MOST_LOSSES = 3

_STOPPED_AS: dict[str, Ending] = {"canceled": "canceled", "deadline": "timed_out", "run_timeout": "timed_out"}

# Tokens are random, so a failover to a database that is behind cannot repeat one. They fit a double,
# for executors in languages that have no other integers.
_random = random.Random()


def wait(changes: Changes, job: Job, event: JobEvent = "queued") -> None:
    job.due_at, reason = place(job, changes.now)
    changes.move(job, "waiting", reason, event)
    if job.lane_role in ("first", "blocking"):
        lanes.assume(changes, job, "blocking" if job.token else "first")


def place_again(changes: Changes, job: Job, pace: Pace | None = None) -> None:
    """For a waiting job, after a fact that its place depends on has changed. Its state stays as it is."""
    if (placement := place(job, changes.now, pace)) != (job.due_at, job.reason):
        changes.place(job, *placement)


def start(changes: Changes, job: Job, server: Server, offer: int) -> None:
    assert job.due_at
    now = changes.now
    job.token = _random.getrandbits(53) or 1
    job.server_id, job.server, job.offer = server.id, server.name, offer
    job.attempt = job.failures + 1
    job.started_at = now
    job.progress = job.progress_message = None
    changes.served.add(job.tenant or "")
    changes.figures.note_start(job, (now - max(job.due_at, job.created_at)).total_seconds())
    changes.move(job, "running", None, "started")


def end(changes: Changes, job: Job, state: Ending, reason: str | None, *, runs_on: bool = False) -> None:
    """A job that `runs_on` keeps its token, so that its server is not told to stop it."""
    job.token, job.stop = job.token if runs_on else None, None
    changes.move(job, state, reason, state)
    if job.lane_role:
        lanes.assume(changes, job, lanes.role_after_end(changes, job))


def close_attempt(changes: Changes, job: Job, outcome: str, traceback: str | None = None) -> None:
    """Records an attempt that did not complete its job."""
    error = job.error if outcome in ("failed", "timed_out", "lost") else None
    changes.attempts.append(
        AttemptRow(job.id, job.sequence, job.attempt, job.server, job.started_at, outcome, error, traceback)
    )


def stop(changes: Changes, job: Job, reason: str) -> None:
    """Ends a waiting job now. A running one ends when its handler has stopped, or its server is lost."""
    if job.token:
        assert job.server_id
        changes.stops[job.server_id].append(job.token)
    if job.state != "running":
        _end_for(changes, job, reason)
    elif not job.stop:
        job.stop = reason
        changes.touch(job)


def end_as_stopped(changes: Changes, job: Job) -> None:
    assert job.stop
    close_attempt(changes, job, _STOPPED_AS[job.stop])
    _end_for(changes, job, job.stop)


def _end_for(changes: Changes, job: Job, reason: str) -> None:
    post_letter(changes, job)
    end(changes, job, _STOPPED_AS[reason], reason)


def post_letter(changes: Changes, job: Job) -> None:
    """The mail that the job's cancel asked for, if any."""
    if job.cancel and (letter := job.cancel.pop("letter", None)):
        # Version 0.1.0 stored it without the id.
        changes.letters.append(convert(letter | {"job_id": job.id}, Letter))


def let_go(changes: Changes, job: Job) -> None:
    """The handler of a job that was deleted while it ran has ended, one way or another."""
    job.token = None
    changes.touch(job)


def is_overdue(job: Job, now: datetime) -> bool:
    return job.deadline is not None and job.deadline <= now


def take_back(changes: Changes, job: Job) -> None:
    """The handler never began, so the job has its place again at no cost."""
    if job.state != "running":
        let_go(changes, job)
        return
    # If its only events are `queued` and `started`, no handler has ever had it.
    if job.sequence == 2:
        job.attempt = 0
    if job.stop:
        _end_for(changes, job, job.stop)
    else:
        job.token = job.started_at = None
        wait(changes, job)


def interrupt(changes: Changes, job: Job, *, lost: bool) -> None:
    """The handler was cut off: its server is lost, or handed it back while shutting down."""
    if job.state != "running":
        let_go(changes, job)
        return
    if job.on_lost == "hold" and job.stop == "run_timeout" and not job.cancel:
        # The timeout passed while its server was silent, so nobody knows whether the handler has stopped.
        job.stop = None
    if job.stop:
        end_as_stopped(changes, job)
        return
    job.losses += lost
    if lost or job.on_lost != "retry":
        job.error = f"its server {job.server} " + ("was lost" if lost else "shut down") + " while it ran"
    close_attempt(changes, job, "lost" if lost else "handed_back")
    gives_up = job.on_lost == "fail" or (job.on_lost == "retry" and job.losses >= MOST_LOSSES)
    if job.on_lost != "hold":
        job.token = None
    if lost or not gives_up:
        wait(changes, job, "lost" if lost else "queued")
    if gives_up:
        end(changes, job, "failed", "lost")
