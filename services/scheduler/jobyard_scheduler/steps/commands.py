"""Carries out commands. Each is done once, however often it is sent, and goes into the audit log."""

from collections import defaultdict
from typing import Any

from jobyard.errors import NotFound, Outdated, Refused
from jobyard.messages.commands import (
    AbortOverdue,
    Act,
    ActInBulk,
    AnyCommand,
    Command,
    RunTask,
    SetLaneRate,
    Sync,
    TaskCommand,
    lane_revision,
)
from jobyard.messages.jobs import Accepted
from jobyard.names import counted, unknown
from jobyard_scheduler.agenda import MOST_JOBS, Request
from jobyard_scheduler.rules import tasks
from jobyard_scheduler.rules.commands import act, check_allowed, check_unchanged
from jobyard_scheduler.rules.job import Job, Lane
from jobyard_scheduler.rules.new_jobs import as_run, make_job
from jobyard_scheduler.rules.runs import begin_run
from jobyard_scheduler.rules.transitions import stop
from jobyard_scheduler.steps.bulk import act_in_bulk
from jobyard_scheduler.steps.consequences import NotYet, check_may_retry_now, follow_up
from jobyard_scheduler.store import arguments, jobs, lanes, receipts
from jobyard_scheduler.turn import Turn
from jobyard_server.audited import Audited


async def apply_commands(turn: Turn, requests: list[Request[AnyCommand]]) -> None:
    if not requests:
        return
    keys = [(request.message.origin.caller, request.message.key) for request in requests]
    answers = await receipts.stored(await turn.connection(), turn.app, keys)
    for request, key in zip(requests, keys, strict=True):
        try:
            if key not in answers:
                answers[key] = await _carry_out(turn, request.message)
                if not isinstance(request.message, Sync):
                    turn.changes.receipts[key] = answers[key]
                await follow_up(turn)
            turn.answers.append((request.reply_to, answers[key]))
        except NotYet:
            turn.deferred.commands.append(request)
        except Refused as refusal:
            if isinstance(refusal, NotFound) and turn.memory.inbox_cursor.ids:
                turn.deferred.commands.append(request)
            else:
                turn.answers.append((request.reply_to, refusal))


async def _carry_out(turn: Turn, command: AnyCommand) -> Accepted:
    match command:
        case Act():
            return await _on_job(turn, command)
        case ActInBulk():
            return await _in_bulk(turn, command)
        case TaskCommand():
            return await _on_task(turn, command)
        case SetLaneRate():
            await _set_lane_rate(turn, command)
        case AbortOverdue():
            overdue = turn.current(
                await jobs.overdue(await turn.written(), turn.app, turn.changes.now, MOST_JOBS)
            )
            for job in overdue:
                stop(turn.changes, job, "deadline")
            return Accepted([job.id for job in overdue], [])
    return Accepted([], [])


async def _on_job(turn: Turn, command: Act) -> Accepted:
    if not (found := await turn.load([command.job_id])):
        raise NotFound(f"app {turn.app} has no job {command.job_id}")
    check_unchanged(found[0], command)
    if command.verb == "retry":
        check_may_retry_now(turn, found)
    job, twins = found[0], await turn.twins_of(found)
    before, details = _audited_facts(job), dict[str, object](_note(command))
    if command.verb == "set_args":
        check_allowed(turn.changes, job, "set_args" if command.priority is None else "set_priority")
        details["changed_args"] = await arguments.replace(await turn.written(), job, command)
    act(
        turn.changes, job, command.verb, command.origin, twins, command.note, command.priority, command.notice
    )
    after = _audited_facts(job) | ({"notify": command.notice.to} if command.notice else {})
    _audit(turn, command, command.verb, "job", str(job.id), before, after | details, job.tenant)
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
    changes = turn.changes
    if not (task := changes.catalog.tasks.get(command.name)):
        raise NotFound(unknown("task", command.name, changes.catalog.tasks))
    state = tasks.state_of(changes, task)
    if not isinstance(command, RunTask):
        before = {"state": "suspended" if state.suspended else "paused"}
        tasks.resume(changes, task)
        _audit(turn, command, "resume_task", "task", task.name, before, {"state": "active"}, task.tenant)
        return Accepted([], [])
    tasks.check_run_now(changes, task, command.origin)
    if state.run_id:
        return Accepted([state.run_id], [0])
    [job_id] = await jobs.new_ids(await turn.connection(), 1)
    begin_run(changes, task, make_job(changes, as_run(changes, task), command.origin, job_id, task))
    _audit(turn, command, "run_now", "task", task.name, None, {"job": job_id}, task.tenant)
    return Accepted([job_id], [])


async def _set_lane_rate(turn: Turn, command: SetLaneRate) -> None:
    turn.changes.catalog.queue(command.queue)
    lane = Lane(command.queue, command.tenant or "", command.lane)
    connection = await turn.connection()
    was = await lanes.own_rate(connection, turn.app, lane)
    if command.revision not in (None, lane_revision(was)):
        now = "that of its queue" if was is None else f"{was:,} an hour"
        raise Outdated(f"the lane's rate limit has meanwhile been changed to {now}")
    await lanes.set_rate(connection, turn.app, lane, command.rate_limit)
    turn.changes.stir(lane)
    named = {"key": lane.key} | ({"tenant": lane.tenant} if lane.tenant else {})
    before, after = (named | {"rate_limit": rate} for rate in (was, command.rate_limit))
    _audit(turn, command, "set_lane_rate", "queue", command.queue, before, after, command.tenant)


def _note(command: Act | ActInBulk) -> dict[str, str]:
    """The job itself keeps none from a second cancel, or from a skip that only frees its lane."""
    return {"note": command.note} if command.note else {}


def _audited_facts(job: Job) -> dict[str, Any]:
    facts = {name: getattr(job, name) for name in ("state", "reason", "priority", "stop", "removed")}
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
    by, app = command.origin.started_by, turn.app
    turn.changes.audit.append(
        Audited(
            by=by, action=action, app=app, kind=kind, name=name, tenant=tenant, before=before, after=after
        )
    )
