"""Makes tasks' runs."""

from datetime import timedelta

from jobyard.messages.jobs import Origin
from jobyard_scheduler.rules import lanes, tasks
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.new_jobs import as_run, make_job
from jobyard_scheduler.rules.schedules import next_tick
from jobyard_scheduler.rules.transitions import end, wait
from jobyard_server.catalog.defined import Task

_LATE = timedelta(seconds=2)


def awaits_word_of_last_run(changes: Changes, task: Task) -> bool:
    """After an outage, the last run may have ended long ago on a server that has yet to say so."""
    state = tasks.state_of(changes, task)
    run, due = changes.board.leased.get(state.run_id or 0), state.next_run_at
    if not (run and run.state == "running" and due and changes.now - due > _LATE):
        return False
    offer = changes.board.offers.get(run.server_id or "")
    return not offer or offer.at < due or changes.now - offer.at > _LATE


def make_due_run(changes: Changes, task: Task, job_id: int) -> None:
    """However many ticks have passed, they get one run. It is skipped if the last run is unfinished."""
    state, identity = tasks.state_of(changes, task), task.creator or f"task:{changes.catalog.app}"
    new = as_run(changes, task)
    new.run_at = state.next_run_at
    job = make_job(changes, new, Origin(caller=identity, started_by=identity), job_id, task)
    if (tick := next_tick(task, state)) and tick <= changes.now:
        state.ticks_from = changes.now
    if state.run_id:
        job.duplicate_of = state.run_id
        tasks.announce(changes, task, "due", job, scheduled_at=job.run_at)
        end(changes, job, "skipped", "overlap")
        tasks.replan(changes, task, state)
    else:
        begin_run(changes, task, job)


def begin_run(changes: Changes, task: Task, job: Job) -> None:
    tasks.announce(changes, task, "due", job, scheduled_at=job.run_at or changes.now)
    lanes.join(changes, job)
    wait(changes, job)
    tasks.run_made(changes, task, job)
