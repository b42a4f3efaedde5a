"""Carries out commands. Each is done once, however often it is sent, and goes into the audit log."""

from typing import Any

from jobyard.errors import NotFound, Refused
from jobyard.messages.commands import AbortOverdue, AnyCommand, JobCommand, Retry, RunTask, Sync, TaskCommand
from jobyard.messages.jobs import Accepted
from jobyard.names import unknown
from jobyard.service.audit import Audited
from jobyard_scheduler.agenda import MOST_JOBS, Request
from jobyard_scheduler.rules import tasks
from jobyard_scheduler.rules.admission import twin_key
from jobyard_scheduler.rules.commands import apply_command
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.new_jobs import as_run, make_job
from jobyard_scheduler.rules.runs import begin_run
from jobyard_scheduler.rules.transitions import stop
from jobyard_scheduler.steps.tasks import follow_runs
from jobyard_scheduler.store import jobs
from jobyard_scheduler.turn import Turn


async def apply_commands(turn: Turn, requests: list[Request[AnyCommand]]) -> None:
    if not requests:
        return
    keys = [(request.message.origin.caller, request.message.key) for request in requests]
    receipts = await jobs.receipts(await turn.connection(), turn.app, keys)
    for request, key in zip(requests, keys, strict=True):
        try:
            if key not in receipts:
                receipts[key] = await _carry_out(turn, request.message)
                if receipts[key].ids or isinstance(request.message, TaskCommand):
                    turn.changes.receipts[key] = receipts[key]
                await follow_runs(turn)
            turn.answers.append((request.reply_to, receipts[key]))
        except Refused as refusal:
            if isinstance(refusal, NotFound) and turn.memory.inbox_cursor.ids:
                turn.deferred.commands.append(request)
            else:
                turn.answers.append((request.reply_to, refusal))


async def _carry_out(turn: Turn, command: AnyCommand) -> Accepted:
    match command:
        case JobCommand():
            return await _on_job(turn, command)
        case TaskCommand():
            return await _on_task(turn, command)
        case AbortOverdue():
            overdue = turn.current(
                await jobs.overdue(await turn.written(), turn.app, turn.changes.now, MOST_JOBS)
            )
            for job in overdue:
                stop(turn.changes, job, "deadline")
            return Accepted([job.id for job in overdue], [])
        case Sync():
            return Accepted([], [])


async def _on_job(turn: Turn, command: JobCommand) -> Accepted:
    if not (found := await turn.load([command.job_id])):
        raise NotFound(f"app {turn.app} has no job {command.job_id}")
    job = found[0]
    twin = await _twin_of(turn, job) if isinstance(command, Retry) else None
    before = _audited_facts(job)
    apply_command(turn.changes, job, command, twin)
    _audit(turn, command, "job", str(job.id), job.tenant, before, _audited_facts(job))
    return Accepted([job.id], [])


async def _on_task(turn: Turn, command: TaskCommand) -> Accepted:
    changes = turn.changes
    if not (task := changes.catalog.tasks.get(command.name)):
        raise NotFound(unknown("task", command.name, changes.catalog.tasks))
    state = tasks.state_of(changes, task)
    if not isinstance(command, RunTask):
        before = {"state": "suspended" if state.suspended else "paused"}
        tasks.resume(changes, task)
        _audit(turn, command, "task", task.name, task.tenant, before, {"state": "active"})
        return Accepted([], [])
    tasks.check_run_now(changes, task, command.origin)
    if state.run_id:
        return Accepted([state.run_id], [0])
    [job_id] = await jobs.new_ids(await turn.connection(), 1)
    begin_run(changes, task, make_job(changes, as_run(changes, task), command.origin, job_id, task))
    _audit(turn, command, "task", task.name, task.tenant, None, {"job": job_id})
    return Accepted([job_id], [])


async def _twin_of(turn: Turn, job: Job) -> int | None:
    key = twin_key(job.type, job.tenant, job.unique_key)
    return (await jobs.twins(await turn.written(), turn.app, [key])).get(key) if key else None


def _audited_facts(job: Job) -> dict[str, Any]:
    facts = {"state": job.state, "reason": job.reason, "priority": job.priority, "stop": job.stop}
    return {name: value for name, value in facts.items() if value is not None}


def _audit(
    turn: Turn,
    command: JobCommand | TaskCommand,
    kind: str,
    name: str,
    tenant: str | None,
    before: Any,
    after: Any,
) -> None:
    by = command.origin.started_by
    turn.changes.audit.append(
        Audited(
            by=by,
            action=command.action,
            app=turn.app,
            kind=kind,
            name=name,
            tenant=tenant,
            before=before,
            after=after,
        )
    )
