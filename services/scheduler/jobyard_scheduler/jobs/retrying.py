"""Puts a job back with fresh attempts, by hand or because its dependency is back."""

from msgspec.structs import replace

from jobyard.errors import Conflict
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.flow import Flow
from jobyard_scheduler.flows.rules import WINDS_DOWN
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.transitions import waiting
from jobyard_scheduler.lanes.rules import at_the_back
from jobyard_server.limits.keys import marked


def retry(turn: Turn, job: Job, *, keep_paused: bool, rewound: Flow | None = None) -> Job:
    """The holder of its unique key must have been loaded. `rewound` is its flow without some calls."""
    if obstacle := _obstacle(turn, job):
        raise Conflict(f"cannot retry job {job.id}: {obstacle}")
    fresh = replace(
        job,
        # A job that never started keeps a start time that is still ahead.
        run_at=max(job.run_at or turn.now, turn.now) if job.attempt == 0 else turn.now,
        paused=job.paused and keep_paused,
        newest_only=False,
        failures=0,
        losses=0,
        started_at=None,
        progress=None,
        progress_message=None,
        error=None,
        cancel=None,
        gate_keys=marked(job.gate_keys, wakes=False),
        flow=job.flow and (rewound or job.flow).retried(),
    )
    return change(turn, job, in_its_lane(turn, fresh))


def in_its_lane(turn: Turn, job: Job) -> Job:
    """Makes the job wait. If it has a queue, it joins the back of its lane, unless it is in it already."""
    if job.queue and not job.lane_role:
        job = at_the_back(job, turn.catalog, turn.next_lane_position())
    return waiting(job, turn.now)


def _obstacle(turn: Turn, job: Job) -> str | None:
    if (holders := turn.holders_of(job.unique(turn.catalog))) and job.id not in holders:
        if job.task_id:
            return f"its task has an unfinished run, job {holders[0]}"
        return f"job {holders[0]} has the same unique key and is not finished"
    if job.flow and job.flow.winds_down:
        return WINDS_DOWN
    if job.broken:
        return "a job that it depends on did not complete: retry that one"
    if job.lease and job.state != "waiting":
        return "it was deleted while it ran, and its handler is still at work"
    if job.queue and job.queue not in turn.catalog.queues:
        return f"its queue {job.queue} has been deleted"
    return None
