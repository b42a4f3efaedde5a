"""Acting on one job."""

import asyncio
from typing import Any

from msgspec import UNSET, structs

from jobyard.errors import Conflict, Malformed
from jobyard.messages import subjects
from jobyard.messages.api import (
    CancelBody,
    IfAtCall,
    IfState,
    IfUnchanged,
    Job,
    JobPatch,
    JobSummary,
    NoteBody,
    RetryQuery,
)
from jobyard.messages.commands import Act, Verb
from jobyard.messages.jobs import Accepted, NewJob
from jobyard_overview.access import OPERATORS, WRITERS
from jobyard_overview.arguments import check_arguments
from jobyard_overview.calls import Call, Routes
from jobyard_overview.recipients import notice_for
from jobyard_overview.rejoining import queues_to_rejoin
from jobyard_overview.routes.jobs import get_job
from jobyard_server.filters import Where

routes = Routes()


@routes.add("POST", "/jobs/{id}/cancel", WRITERS)
async def cancel_job(call: Call, query: IfState, body: CancelBody) -> Job:
    """A running job stays `running` until its handler has stopped. The answer waits a second for that."""
    notice = await notice_for(call, await get_job(call), body.notify) if body.notify else None
    job = await _act(call, "cancel", query, note=body.note, notice=notice)
    for pause in (0.02, 0.05, 0.1, 0.2, 0.3, 0.4):
        if job.state != "running":
            break
        await asyncio.sleep(pause)
        job = await get_job(call)
    return job


@routes.add("POST", "/jobs/{id}/retry", WRITERS)
async def retry_job(call: Call, query: RetryQuery) -> Job:
    """Puts a job that did not complete back in line, with fresh attempts.

    A flow goes on from the call that failed, or starts over if its undo has begun.
    """
    return await _act(call, "retry", query)


@routes.add("POST", "/jobs/{id}/retry-children", WRITERS)
async def retry_children(call: Call, query: IfAtCall) -> Job:
    """While a flow waits for its children, reruns those that have ended without completing.

    For a flow that has ended, retry it with `from_step`.
    """
    return await _act(call, "retry_children", query)


@routes.add("POST", "/jobs/{id}/start", WRITERS)
async def start_job(call: Call, query: IfAtCall) -> Job:
    """Ends a flow's sleep, or a wait for a start time or a retry. Limits, pauses and lanes still hold."""
    return await _act(call, "start", query)


@routes.add("POST", "/jobs/{id}/skip", WRITERS)
async def skip_job(call: Call, query: IfState, body: NoteBody) -> Job:
    """Ends a waiting job, or frees the lane that a failed one blocks.

    For any other flow with undo jobs that failed, it marks those as settled.
    """
    return await _act(call, "skip", query, note=body.note)


@routes.add("DELETE", "/jobs/{id}", WRITERS)
async def delete_job(call: Call, query: IfState) -> Job:
    """Takes a job out of its line or lane, and keeps it in the history. A running handler is not stopped."""
    return await _act(call, "delete", query)


@routes.add("POST", "/jobs/{id}/pause", WRITERS)
async def pause_job(call: Call, query: IfState) -> Job:
    """Its lane runs up to it, and stops there."""
    return await _act(call, "pause", query)


@routes.add("POST", "/jobs/{id}/resume", WRITERS)
async def resume_job(call: Call, query: IfAtCall) -> Job:
    """Ends a pause. A flow that is held as `changed` goes on, and passes over the calls that differ."""
    return await _act(call, "resume", query)


@routes.add("POST", "/jobs/{id}/end-back-off", OPERATORS)
async def end_back_off(call: Call, query: IfState) -> Job:
    """Ends the back-offs that this job is under, for all jobs that share them. Limits still hold."""
    job = await get_job(call)
    call.caller.check_may_change((await call.catalogs())[job.app].own)
    return await _act(call, "end_back_off", query)


@routes.add("PATCH", "/jobs/{id}", OPERATORS)
async def change_job(call: Call, query: IfUnchanged, body: JobPatch) -> Job:
    """Changes a waiting job's priority, or the arguments of a waiting, failed or timed-out one.

    A job keeps its lane, whatever its arguments. One that has ended runs again only when it is retried.
    """
    priority = None if body.priority is UNSET else body.priority
    if body.args is UNSET:
        if query.if_args is not None:
            raise Malformed("if_args: it guards only a change of `args`: leave it out")
        return await _act(call, "set_priority", query, priority=priority)
    job = await get_job(call)
    defined = (await call.catalogs())[job.app].types.get(job.type)
    check_arguments(
        NewJob(app=job.app, type=job.type, args=body.args), defined.args_schema if defined else None
    )
    return await _act(call, "set_args", query, priority=priority, args=body.args)


async def check_may_retry_children(call: Call, job: JobSummary, from_step: str | None = None) -> None:
    if not job.flow or call.caller.sees_all_tenants:
        return
    catalog = (await call.catalogs())[job.app]
    if all(call.caller.may_hold_up(catalog, queue) for queue in catalog.queues):
        return
    async with call.backend.database.connection() as connection:
        found = await queues_to_rejoin(connection, Where().add("id = $id", id=job.id), from_step)
    for _, queue in found:
        call.caller.check_may_hold_up(catalog, queue, f"retry the children of job {job.id}")


def holds_up_lane(job: JobSummary, verb: Verb) -> bool:
    """To retry a job that blocks its lane only lets the lane go on."""
    return verb == "pause" or (verb == "retry" and not job.blocking)


async def _act(call: Call, verb: Verb, guard: IfState, **details: Any) -> Job:
    job = await get_job(call)
    if job.queue and holds_up_lane(job, verb):
        call.caller.check_may_hold_up((await call.catalogs())[job.app], job.queue, f"{verb} job {job.id}")
    asked = structs.asdict(guard)
    if verb in ("retry", "retry_children"):
        await check_may_retry_children(call, job, asked.get("from_step"))
    if (calls := asked.pop("if_calls", None)) is not None and calls != (job.flow.calls if job.flow else 0):
        raise Conflict(f"job {job.id} has meanwhile gone on to another call")
    command = Act(
        origin=call.caller.origin,
        key=call.request_key,
        verb=verb,
        job_id=job.id,
        **asked,
        **details,
    )
    await call.ask(subjects.scheduler(job.app, "command"), command, Accepted)
    return await get_job(call)
