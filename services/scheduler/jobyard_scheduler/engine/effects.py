"""All that follows from a change to a job, worked out from the job before and after it."""

from datetime import datetime

from msgspec.structs import replace

from jobyard.messages.codec import convert
from jobyard.messages.events import EventName, JobEvent, JobEventData
from jobyard.messages.outbox import PendingEvent
from jobyard_scheduler.engine.figures import Failure
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import (
    ON_A_SERVER,
    EndedAttempt,
    Finished,
    Lease,
    Lost,
    Phase,
    Ready,
    Running,
)
from jobyard_scheduler.mail.emails import STORED_AS, Email
from jobyard_server.limits.gates import Start

_EVENT_AFTER: dict[str, JobEvent] = {"lost": "lost", "failed": "retrying", "timed_out": "retrying"}
_FAILURES = frozenset(("retrying", "lost", "failed", "timed_out"))


def change(turn: Turn, before: Job | None, after: Job) -> Job:
    """The one way to change a job, or with None to add one. Returns it as the turn now has it."""
    assert turn.jobs.get(after.id, before) is before, "an outdated copy of the job was changed"
    was, now, attempt = before.phase if before else None, after.phase, after.ended_attempt
    event = _event_of(was, now, attempt)
    sequence = (before.sequence if before else 0) + bool(event)
    if event == "started" and after.id in turn.taken_back:
        # To everyone but the server, its lease was only late.
        turn.events.remove(turn.taken_back.pop(after.id))
        event, sequence = None, sequence - 2
    if after.sequence != sequence or attempt:
        after = replace(after, sequence=sequence, ended_attempt=None)
    if after.cancel and isinstance(now, Finished) and STORED_AS in after.cancel:
        cancel = dict(after.cancel)
        # Version 0.1.0 stored it without the id.
        turn.emails.append(convert(cancel.pop(STORED_AS) | {"job_id": after.id}, Email))
        after = replace(after, cancel=cancel)

    turn.stored.setdefault(after.id, before)
    turn.jobs[after.id] = after
    if before:
        _leave_indexes(turn, before)
    _enter_indexes(turn, after)
    if event:
        _announce(turn, after, event)
    if event in _FAILURES:
        _note_failure(turn, before.lease if before else None, after)
    if before and (before.phase.lease or now.lease):
        _follow_lease(turn, before, after, event, attempt)
    if after.queue:
        _follow_lane(turn, before, after)
    if (was is None or isinstance(was, Finished)) != isinstance(now, Finished):
        _follow_end_or_return(turn, before, after)
    if after.task_id and (event or attempt):
        turn.dirty_runs[after.id] = bool(attempt and attempt.more)
    return after


def change_through(turn: Turn, job: Job, steps: list[Job]) -> None:
    for step in steps:
        job = change(turn, job, step)


def _event_of(was: Phase | None, now: Phase, attempt: EndedAttempt | None) -> JobEvent | None:
    if isinstance(now, Finished):
        return None if isinstance(was, Finished) else now.state
    if isinstance(now, ON_A_SERVER):
        return None if isinstance(was, ON_A_SERVER) else "started"
    if attempt:
        return _EVENT_AFTER.get(attempt.outcome, "queued")
    return "queued" if was is None or isinstance(was, Finished) or (was.lease and not now.lease) else None


def _announce(turn: Turn, job: Job, event: JobEvent) -> None:
    phase = job.phase
    data = JobEventData(
        job.id, turn.app, job.type, phase.state, job.attempt, job.sequence,
        phase.reason, job.task, job.tenant, job.queue, job.key, job.labels, job.system,
    )  # fmt: skip
    turn.events.append(PendingEvent("job", job.type, event, str(job.id), data, job.traceparent))
    if isinstance(phase, Finished):
        turn.figures.note_end(job)
        turn.ended.append(job.id)


def _note_failure(turn: Turn, lease: Lease | None, job: Job) -> None:
    """Where no server has reported it, the release in force stands in for that server's."""
    heard, defined = lease and turn.assignments.get(lease.server_id), turn.catalog.types.get(job.type)
    release = heard[1].release if heard else defined.release if defined else None
    ending = job.reason if isinstance(job.phase, Finished) else None
    turn.figures.failures[job.id] = Failure(
        job.id, job.sequence, job.type, job.tenant, job.system, release, ending
    )


def _leave_indexes(turn: Turn, job: Job) -> None:
    if isinstance(job.phase, Ready):
        turn.state.ready.remove(job)
    elif job.phase.lease:
        turn.state.release(job, job.phase.lease.server_id)


def _enter_indexes(turn: Turn, job: Job) -> None:
    if isinstance(job.phase, Ready):
        turn.became_ready[turn.state.ready.add(job).key].append(job)
    elif job.phase.lease:
        turn.state.hold(job, job.phase.lease.server_id)


def _follow_lease(
    turn: Turn, before: Job, after: Job, event: JobEvent | None, attempt: EndedAttempt | None
) -> None:
    was, now = before.phase, after.phase
    if event == "started" and isinstance(was, Ready):
        turn.figures.note_start(after, (turn.now - max(was.due_at, after.created_at)).total_seconds())
    if attempt and attempt.outcome == "completed":
        turn.figures.note_run(after, (turn.now - (after.started_at or turn.now)).total_seconds())
        if attempt.result:
            turn.results[after.id] = attempt.result
    elif attempt:
        turn.attempts.append((before, attempt))
    elif event == "queued" and isinstance(was, ON_A_SERVER):
        turn.taken_back[after.id] = turn.events[-1]

    if isinstance(now, ON_A_SERVER):
        if now.stop and not (isinstance(was, ON_A_SERVER) and was.stop):
            turn.stops[now.lease.server_id].append(now.lease.token)
    elif isinstance(was, Lost) and not (now.lease or attempt):
        turn.stops[was.lease.server_id].append(was.lease.token)

    if turn.state.gates.exist:
        has_begun = isinstance(now, Running) or (attempt is not None and isinstance(was, ON_A_SERVER))
        if has_begun and not isinstance(was, Running):
            _count_start(turn, after, turn.now, 1)
        elif isinstance(was, Running) and not has_begun and before.started_at:
            _count_start(turn, after, before.started_at, -1)


def _count_start(turn: Turn, job: Job, at: datetime, jobs: int) -> None:
    if limit := turn.catalog.types[job.type].settings.limit:
        turn.starts[limit, job.tenant or "", at] += jobs
        keys = turn.state.gates.add_start(Start(limit, job.tenant or "", at, jobs))
        turn.state.ready.open(keys if jobs < 0 else ())


def _follow_lane(turn: Turn, before: Job | None, after: Job) -> None:
    was, role = before and before.lane_role, after.lane_role
    for job in (before, after):
        if job and job.lane_role:
            turn.lanes[job.lane].jobs.add(job.id)
    if before and was in ("first", "blocking"):
        lane = turn.lanes[before.lane]
        lane.unchanged_from = max(lane.unchanged_from, (before.lane_position or 0) + 1)
        if before.state == "running" and after.state != "running" and after.started_at == before.started_at:
            lane.last_start_at = after.started_at
        if role != was or (after.state == "waiting" and not after.lease):
            turn.dirty_lanes[before.lane] = None
    if role and not was:
        turn.dirty_lanes[after.lane] = None
    if (was == "blocking") != (role == "blocking"):
        _announce_block(
            turn, before if before and was else after, "blocked" if role == "blocking" else "unblocked"
        )


def _announce_block(turn: Turn, job: Job, event: EventName) -> None:
    facts = {"key": job.key, "job": job.id, "tenant": job.tenant, "lane_tenant": job.lane_tenant}
    data = {"app": turn.app, "queue": job.queue, **facts, "system": job.system or None}
    present = {name: value for name, value in data.items() if value is not None}
    turn.events.append(PendingEvent("queue", job.lane.queue, event, job.lane.queue, present, job.traceparent))


def _follow_end_or_return(turn: Turn, before: Job | None, after: Job) -> None:
    """For a job that has become unfinished, or ceased to be."""
    has_ended = isinstance(after.phase, Finished)
    if after.unique_key or after.task_id:
        turn.holders[after.unique(turn.catalog) or 0] = None if has_ended else after.id
    if before and after.awaited:
        turn.state.unsettled.add(after.id)
    if before and not has_ended:
        turn.former_positions[after.id] = max(turn.former_positions[after.id], before.lane_position or 0)
        if after.lane_role and not before.lane_role:
            turn.rejoined.append(after.id)
