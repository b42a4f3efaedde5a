"""Carries out commands. Each is done once, however often it is sent, and goes into the audit log."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from jobyard.errors import NotFound, Outdated, Refused
from jobyard.messages.commands import (
    AbortOverdue,
    Act,
    ActInBulk,
    AnyCommand,
    BreakCircle,
    Command,
    RunTask,
    SetLaneRate,
    Signal,
    Sync,
    TaskCommand,
    Verb,
    lane_revision,
)
from jobyard.messages.jobs import Accepted
from jobyard.names import counted, unknown
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.pending import MOST_JOBS
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows import signals
from jobyard_scheduler.flows.circles import break_circle
from jobyard_scheduler.jobs import arguments, rows
from jobyard_scheduler.jobs.acting import NotYet, act_in_bulk, act_on
from jobyard_scheduler.jobs.actions import check_allowed, check_unchanged
from jobyard_scheduler.jobs.job import Job, Lane
from jobyard_scheduler.jobs.new_jobs import as_run, make_job
from jobyard_scheduler.jobs.phases import Finished
from jobyard_scheduler.jobs.transitions import is_overdue, stop_of, stopped, unreserved
from jobyard_scheduler.lanes.settling import own_rate, set_rate
from jobyard_scheduler.limits.counting import end_back_offs
from jobyard_scheduler.tasks import rules as tasks
from jobyard_scheduler.tasks.runs import begin_run
from jobyard_server import receipts
from jobyard_server.audited import Audited


async def apply_commands(turn: Turn, settle: Callable[[Turn], Awaitable[None]]) -> None:
    """Each command finds the jobs as the one before has left them, with all that follows from that."""
    if not (requests := turn.work.commands):
        return
    keys = [(request.message.origin.caller, request.message.key) for request in requests]
    answers = await receipts.accepted(await turn.connection(), turn.app, keys)
    for request, key in zip(requests, keys, strict=True):
        try:
            if key not in answers:
                answers[key] = await _carry_out(turn, request.message)
                if not isinstance(request.message, Sync):
                    turn.receipts[key] = answers[key]
                await settle(turn)
            turn.answers.append((request.reply_to, answers[key]))
        except NotYet:
            turn.deferred.commands.append(request)
        except Refused as refusal:
            # The job may still be in the inbox.
            if isinstance(refusal, NotFound) and turn.state.inbox.ids:
                turn.deferred.commands.append(request)
            else:
                turn.answers.append((request.reply_to, refusal))


async def _carry_out(turn: Turn, command: AnyCommand) -> Accepted:
    match command:
        case Act():
            return await _on_job(turn, command)
        case ActInBulk():
            return await _in_bulk(turn, command)
        case Signal():
            return await _signal(turn, command)
        case TaskCommand():
            return await _on_task(turn, command)
        case SetLaneRate():
            await _set_lane_rate(turn, command)
        case AbortOverdue():
            return await _abort_overdue(turn)
        case BreakCircle():
            return await break_circle(turn, command)
    return Accepted([], [])


async def _abort_overdue(turn: Turn) -> Accepted:
    found = await rows.sql.overdue.rows(await turn.connection(), app=turn.app, now=turn.now, most=MOST_JOBS)
    jobs = await turn.load(row["id"] for row in found)
    # This turn may have ended one, or given it a later deadline.
    overdue = [job for job in jobs if is_overdue(job, turn.now) and not isinstance(job.phase, Finished)]
    return Accepted([change(turn, job, stopped(job, turn, "deadline")).id for job in overdue], [])


async def _find(turn: Turn, job_id: int) -> Job:
    if not (found := await turn.load([job_id])):
        raise NotFound(f"app {turn.app} has no job {job_id}")
    return found[0]


async def _on_job(turn: Turn, command: Act) -> Accepted:
    before = await _find(turn, command.job_id)
    check_unchanged(before, command)
    details = dict[str, object](_note(command))
    if command.from_step:
        details["from_step"] = command.from_step
    if command.verb == "set_args":
        verb: Verb = "set_args" if command.priority is None else "set_priority"
        check_allowed(unreserved(before, turn.now), verb, turn.catalog)
        details["changed_args"] = await arguments.correct(turn, before, command)
    if command.verb == "end_back_off":
        end_back_offs(turn, job := before)
    else:
        job = await act_on(turn, before, command)
    after = _audited_facts(job) | ({"notify": command.notice.to} if command.notice else {}) | details
    _audit(turn, command, command.verb, "job", str(job.id), _audited_facts(before), after, job.tenant)
    return Accepted([job.id], [])


async def _signal(turn: Turn, command: Signal) -> Accepted:
    if turn.state.inbox.ids:
        raise NotYet("it must not overtake a signal that is still in the inbox")
    job = await _find(turn, command.job_id)
    await signals.send(turn, job, command)
    _audit(turn, command, "signal", "job", str(job.id), None, {"signal": command.name}, job.tenant)
    return Accepted([job.id], [])


async def _in_bulk(turn: Turn, command: ActInBulk) -> Accepted:
    """Each tenant's jobs get an audit record of their own, which that tenant's admins can read."""
    done, by_tenant = await act_in_bulk(turn, command), defaultdict(list)
    for job in done:
        by_tenant[job.tenant].append(job.id)
    for tenant, ids in by_tenant.items():
        after = {"jobs": ids, **_note(command)}
        _audit(turn, command, f"bulk_{command.verb}", "job", counted(len(ids), "job"), None, after, tenant)
    return Accepted([job.id for job in done], [])


async def _on_task(turn: Turn, command: TaskCommand) -> Accepted:
    if not (task := turn.catalog.tasks.get(command.name)):
        raise NotFound(unknown("task", command.name, turn.catalog.tasks))
    state = tasks.state_of(turn, task)
    if not isinstance(command, RunTask):
        before = {"state": "suspended" if state.suspended else "paused"}
        tasks.resume(turn, task)
        _audit(turn, command, "resume_task", "task", task.name, before, {"state": "active"}, task.tenant)
        return Accepted([], [])
    tasks.check_run_now(turn, task, command.origin)
    if state.run_id:
        return Accepted([state.run_id], [0])
    [job_id] = await rows.sql.new_ids.value(turn.early_connection, count=1)
    begin_run(turn, task, make_job(turn, as_run(turn, task), command.origin, job_id, task))
    _audit(turn, command, "run_now", "task", task.name, None, {"job": job_id}, task.tenant)
    return Accepted([job_id], [])


async def _set_lane_rate(turn: Turn, command: SetLaneRate) -> None:
    turn.catalog.queue(command.queue)
    lane = Lane(command.queue, command.tenant or "", command.lane)
    was = await own_rate(turn, lane)
    if command.revision not in (None, lane_revision(was)):
        now = "that of its queue" if was is None else f"{was:,} an hour"
        raise Outdated(f"the lane's rate limit has meanwhile been changed to {now}")
    set_rate(turn, lane, command.rate_limit)
    named = {"key": lane.key} | ({"tenant": lane.tenant} if lane.tenant else {})
    before, after = (named | {"rate_limit": rate} for rate in (was, command.rate_limit))
    _audit(turn, command, "set_lane_rate", "queue", command.queue, before, after, command.tenant)


def _note(command: Act | ActInBulk) -> dict[str, str]:
    """For the audit log. A job does not keep the note of a second cancel, or of a skip that frees a lane."""
    return {"note": command.note} if command.note else {}


def _audited_facts(job: Job) -> dict[str, Any]:
    facts = {"state": job.state, "reason": job.reason, "priority": job.priority, "stop": stop_of(job)}
    facts["removed"] = job.phase.removed if isinstance(job.phase, Finished) else None
    return {name: value for name, value in facts.items() if value is not None}


def _audit(
    turn: Turn,
    command: Command,
    action: str,
    kind: str,
    name: str,
    before: Any,
    after: Any,
    tenant: str | None = None,
) -> None:
    what = {"action": action, "kind": kind, "name": name}
    turn.audit.append(
        Audited(by=command.origin.started_by, app=turn.app, tenant=tenant, before=before, after=after, **what)
    )
