"""Applies people's commands to jobs."""

from functools import partial

from jobyard.errors import NotFound
from jobyard.messages.jobs import Accepted, AnyCommand, Retry
from jobyard_scheduler.agenda import MOST_JOBS, Request
from jobyard_scheduler.rules.admission import twin_key
from jobyard_scheduler.rules.changes import ReceiptKey
from jobyard_scheduler.rules.commands import apply_command
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.transitions import stop
from jobyard_scheduler.store import jobs
from jobyard_scheduler.turn import Turn


async def apply_commands(turn: Turn, requests: list[Request[AnyCommand]]) -> None:
    if not requests:
        return
    keys = [(request.message.origin.caller, request.message.key) for request in requests]
    receipts = await jobs.receipts(await turn.connection(), turn.app, keys)
    targets = {job.id: job for job in await turn.load({request.message.job_id for request in requests})}

    def apply(command: AnyCommand, key: ReceiptKey, twin: int | None) -> Accepted:
        if key not in receipts:
            if command.job_id not in targets:
                raise NotFound(f"app {turn.app} has no job {command.job_id}")
            apply_command(turn.changes, targets[command.job_id], command, twin)
            receipts[key] = turn.changes.receipts[key] = Accepted([command.job_id], [])
        return receipts[key]

    for request, key in zip(requests, keys, strict=True):
        job = targets.get(request.message.job_id)
        if not job and turn.memory.inbox_cursor.ids:
            turn.deferred.commands.append(request)
            continue
        twin = await _twin_of(turn, job) if job and isinstance(request.message, Retry) else None
        turn.answer(request.reply_to, partial(apply, request.message, key, twin))


async def abort_overdue(turn: Turn) -> None:
    overdue = turn.current(await jobs.overdue(await turn.written(), turn.app, turn.changes.now, MOST_JOBS))
    for job in overdue:
        stop(turn.changes, job, "deadline")
    if len(overdue) == MOST_JOBS:
        turn.deferred.abort_overdue = turn.unfinished = True


async def _twin_of(turn: Turn, job: Job) -> int | None:
    key = twin_key(job.type, job.tenant, job.unique_key)
    return (await jobs.twins(await turn.written(), turn.app, [key])).get(key) if key else None
