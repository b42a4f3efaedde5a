"""All that follows from a change to a job, worked out from the job before and after it."""

from msgspec import Raw
from msgspec.structs import force_setattr, replace

from jobyard.messages.codec import convert
from jobyard.messages.events import EventName, JobEvent, JobEventData
from jobyard.messages.outbox import PendingEvent
from jobyard_scheduler.engine.figures import Failure
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.flow import Flow
from jobyard_scheduler.flows.rules import can_advance
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import (
    EndedAttempt,
    Finished,
    Lease,
    Leased,
    Lost,
    Phase,
    Ready,
    Reserved,
    Running,
)
from jobyard_scheduler.jobs.transitions import stop_of
from jobyard_scheduler.limits.counting import count_start, space_starts
from jobyard_scheduler.mail.emails import STORED_AS, Email

_EVENT_AFTER: dict[str, JobEvent] = {"lost": "lost", "failed": "retrying", "timed_out": "retrying"}
_FAILURES = frozenset(("retrying", "lost", "failed", "timed_out"))


def change(turn: Turn, before: Job | None, after: Job) -> Job:
    """The one way to change a job, or with None to add one. Returns it as the turn now has it."""
    job_id, was, now, attempt = after.id, before.phase if before else None, after.phase, after.ended_attempt
    assert turn.jobs.get(job_id, before) is before, "an outdated copy of the job was changed"
    event = _event_of(was, now, attempt)
    if after.flow and before and before.flow and type(was) is Finished:
        event = event or _event_of_undo(before.flow, after.flow)
    sequence = (before.sequence if before else 0) + (event is not None)
    if after.task_id and (event or attempt):
        turn.dirty_runs[job_id] = bool(attempt and attempt.more)
    if turn.taken_back and event and job_id in turn.taken_back:
        queued = turn.taken_back.pop(job_id)
        if event == "started" and type(was) is Ready:
            # To subscribers, its lease was only late.
            if queued:
                turn.events.remove(queued)
            event, sequence = None, sequence - 2
    if attempt or after.sequence != sequence:
        # Nobody else has this value yet, and a copy would cost a tenth of the whole change.
        force_setattr(after, "sequence", sequence)
        force_setattr(after, "ended_attempt", None)
    if after.cancel and type(now) is Finished and STORED_AS in after.cancel:
        cancel = dict(after.cancel)
        # Version 0.1.0 stored it without the id.
        turn.emails.append(convert(cancel.pop(STORED_AS) | {"job_id": job_id}, Email))
        after = replace(after, cancel=cancel)

    turn.stored.setdefault(job_id, before)
    turn.jobs[job_id] = after
    _follow_indexes(turn, before, after)
    if turn.state.waiting.counted_to:
        turn.state.waiting.note_change(before, after)
    announced = _announce(turn, before, after, event) if event else None
    if before and was and (was.lease or now.lease):
        _follow_lease(turn, before, after, event, attempt)
        if event == "queued" and not attempt and was.state == "running":
            turn.taken_back[job_id] = announced
    if after.queue:
        _follow_lane(turn, before, after)
    if (was is None or type(was) is Finished) != (type(now) is Finished):
        _follow_end_or_return(turn, before, after)
    if after.flow or after.is_child:
        _follow_flow(turn, before, after, attempt)
    return after


def change_through(turn: Turn, job: Job, steps: list[Job]) -> None:
    for step in steps:
        job = change(turn, job, step)


def _event_of(was: Phase | None, now: Phase, attempt: EndedAttempt | None) -> JobEvent | None:
    state, earlier = now.state, was.state if was else None
    if state == "running":
        return None if earlier == "running" else "started"
    if state != "waiting":
        return None if type(was) is Finished else state
    if attempt:
        return _EVENT_AFTER.get(attempt.outcome, "queued")
    return "queued" if earlier != "waiting" or (type(was) is Lost and not now.lease) else None


def _event_of_undo(was: Flow, now: Flow) -> JobEvent | None:
    if len(now.undo_failed) > len(was.undo_failed):
        return "undo_failed"
    return "undone" if now.is_undone and not was.is_undone else None


def _announce(turn: Turn, before: Job | None, job: Job, event: JobEvent) -> PendingEvent[object] | None:
    """Returns the event, unless its type leaves that out."""
    phase = job.phase
    if type(phase) is Finished and event == phase.state:
        turn.figures.note_end(job)
        turn.ended.append(job.id)
    if event in _FAILURES:
        _note_failure(turn, before.lease if before else None, job)
    if event in turn.catalog.events_left_out.get(job.type, ()):
        turn.figures.events_left_out.append(("job", job.type, event))
        return None
    data = JobEventData(
        job.id, turn.app, job.type, phase.state, job.attempt, job.sequence,
        phase.reason, job.task, job.tenant, job.queue, job.key, job.labels, job.system,
    )  # fmt: skip
    pending: PendingEvent[object] = PendingEvent("job", job.type, event, str(job.id), data, job.traceparent)
    turn.events.append(pending)
    return pending


def _note_failure(turn: Turn, lease: Lease | None, job: Job) -> None:
    """A job that is lost, and therefore fails, has no lease any more at that second step."""
    earlier = turn.figures.failures.get(job.id)
    server_id = lease.server_id if lease else earlier.server_id if earlier else None
    heard, defined = turn.assignments.get(server_id or ""), turn.catalog.types.get(job.type)
    release = heard[1].release if heard else defined.release if defined else None
    ending = job.reason if isinstance(job.phase, Finished) else None
    turn.figures.failures[job.id] = Failure(
        job.id, job.sequence, job.type, job.tenant, job.system, ending, server_id, release
    )


def _follow_indexes(turn: Turn, before: Job | None, after: Job) -> None:
    state, phase = turn.state, after.phase
    if before and type(before.phase) is Ready:
        state.ready.remove(before)
    elif before and before.phase.lease:
        state.release(before, before.phase.lease.server_id)
    if type(phase) is Ready:
        turn.became_ready[state.ready.add(after).key][after.id] = after
    elif phase.lease:
        state.hold(after, phase.lease.server_id)


def _follow_lease(
    turn: Turn, before: Job, after: Job, event: JobEvent | None, attempt: EndedAttempt | None
) -> None:
    was, now, started_at = before.phase, after.phase, after.started_at or turn.now
    if type(was) is Reserved:
        turn.reserving_servers[was.lease.server_id] = None
    elif type(now) is Reserved:
        turn.reserving_servers[now.lease.server_id] = None
        turn.newly_reserved.append(after.id)
        return
    if event == "started" and now.lease and now.lease.due_at:
        turn.figures.note_start(after, (started_at - max(now.lease.due_at, after.created_at)).total_seconds())
    elif attempt and attempt.outcome == "completed":
        earlier = after.flow.ran_seconds if after.flow else 0
        turn.figures.note_run(after, earlier + (turn.now - started_at).total_seconds())
        if attempt.result:
            turn.results[after.id] = attempt.result
    elif attempt:
        turn.attempts.append((before, attempt))

    if type(now) is Running or type(now) is Leased:
        if now.stop and not stop_of(before):
            turn.stops[now.lease.server_id].append(now.lease.token)
    elif type(was) is Lost and not (now.lease or attempt):
        turn.stops[was.lease.server_id].append(was.lease.token)

    if turn.state.gates.back_offs and type(was) is Ready:
        space_starts(turn, after)
    if turn.state.gates.exist:
        has_begun = type(now) is Running or (attempt is not None and was.state == "running")
        if has_begun and type(was) is not Running:
            count_start(turn, before, turn.now, 1)
        elif type(was) is Running and not has_begun and before.started_at:
            count_start(turn, before, before.started_at, -1)


def _follow_flow(turn: Turn, before: Job | None, after: Job, attempt: EndedAttempt | None) -> None:
    """For a flow, and for a flow's child."""
    work = turn.state.flows
    has_ended = type(after.phase) is Finished
    if after.is_child and before and (attempt or has_ended or type(before.phase) is Finished):
        work.moved_children.add(after.id)
    if flow := after.flow:
        turn.flows.changed[after.id] = None
        (work.to_advance.add if can_advance(after, flow) else work.to_advance.discard)(after.id)
        if flow.changed:
            work.finders.setdefault(flow.changed.server_id, True)
        if before and before.state == "completed" != after.state:
            turn.results[after.id] = Raw(b"null")


def _follow_lane(turn: Turn, before: Job | None, after: Job) -> None:
    was, role = before and before.lane_role, after.lane_role
    for job in (before, after):
        if job and job.lane_role:
            turn.lanes[job.lane].jobs.add(job.id)
    if before and was in ("first", "blocking"):
        lane = turn.lanes[before.lane]
        lane.unchanged_from = max(lane.unchanged_from, (before.lane_position or 0) + 1)
        has_run = before.state == "running" != after.state and after.started_at == before.started_at
        if has_run and not (before.flow and before.flow.resumes):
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
    has_ended = type(after.phase) is Finished
    if after.unique_key or after.task_id:
        turn.holders[after.unique(turn.catalog) or 0][after.id] = not has_ended
    if before and after.awaited:
        turn.state.unsettled.add(after.id)
    if before and not has_ended:
        turn.former_positions[after.id] = max(turn.former_positions[after.id], before.lane_position or 0)
        if after.lane_role and not before.lane_role:
            turn.rejoined.append(after.id)
