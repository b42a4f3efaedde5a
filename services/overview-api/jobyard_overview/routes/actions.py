"""Acting on one job, or on all that match a filter."""

import asyncio
import secrets
from array import array
from typing import Any

from msgspec import structs

from jobyard import limits
from jobyard.errors import Invalid, NotFound
from jobyard.messages import subjects
from jobyard.messages.api import Bulk, BulkCount, CancelBody, Job, JobPatch, NoteBody
from jobyard.messages.commands import Act, ActInBulk, Verb
from jobyard.messages.fields import State
from jobyard.messages.jobs import Accepted, JobFilter
from jobyard.names import unknown
from jobyard.service.catalog import Catalog
from jobyard.service.situation import Situation
from jobyard_overview.access import OPERATORS, WRITERS, Caller
from jobyard_overview.calls import Call, Routes
from jobyard_overview.recipients import notice_for
from jobyard_overview.routes.jobs import get_job

routes = Routes()


@routes.add("POST", "/jobs/bulk", WRITERS)
async def act_in_bulk(call: Call, body: Bulk) -> BulkCount:
    """Acts on the jobs that match when it is called. The count leaves out those whose state forbids it."""
    asked, catalogs, selected = JobFilter.for_action(body.filter), await call.catalogs(), {}
    _check_names(call.caller, asked, catalogs)
    async with call.backend.database.snapshot() as connection:
        situation = await Situation.read(connection, catalogs)
        for app in (each for each in catalogs if asked.app in (None, each)):
            where = call.caller.jobs().allowing(body.action, asked)
            wanted = structs.replace(asked, app=app)
            selected[app] = ids = array("q")
            async for job_id in situation.matching(connection, where, wanted, "lane_position, id"):
                ids.append(job_id)
    if body.dry_run:
        return BulkCount(sum(map(len, selected.values())))
    return BulkCount(
        sum([await _act_on(call, body, asked.states, app, ids) for app, ids in selected.items()])
    )


@routes.add("POST", "/jobs/{id}/cancel", WRITERS)
async def cancel_job(call: Call, body: CancelBody) -> Job:
    """A running job stays `running` until its handler has stopped. The answer waits a second for that."""
    notice = await notice_for(call, await get_job(call), body.notify) if body.notify else None
    job = await _act(call, "cancel", note=body.note, notice=notice)
    for pause in (0.02, 0.05, 0.1, 0.2, 0.3, 0.4):
        if job.state != "running":
            break
        await asyncio.sleep(pause)
        job = await get_job(call)
    return job


@routes.add("POST", "/jobs/{id}/retry", WRITERS)
async def retry_job(call: Call) -> Job:
    """Puts a job that did not complete back in line, with fresh attempts."""
    return await _act(call, "retry")


@routes.add("POST", "/jobs/{id}/skip", WRITERS)
async def skip_job(call: Call, body: NoteBody) -> Job:
    """Ends a waiting job, or frees the lane that a failed one blocks."""
    return await _act(call, "skip", note=body.note)


@routes.add("DELETE", "/jobs/{id}", WRITERS)
async def delete_job(call: Call) -> Job:
    """Takes a job out of its line or lane, and keeps it in the history. A running handler is not stopped."""
    return await _act(call, "delete")


@routes.add("POST", "/jobs/{id}/pause", WRITERS)
async def pause_job(call: Call) -> Job:
    """Its lane runs up to it, and stops there."""
    return await _act(call, "pause")


@routes.add("POST", "/jobs/{id}/resume", WRITERS)
async def resume_job(call: Call) -> Job:
    return await _act(call, "resume")


@routes.add("PATCH", "/jobs/{id}", OPERATORS)
async def change_job(call: Call, body: JobPatch) -> Job:
    """Changes a waiting job's priority."""
    return await _act(call, "set_priority", priority=body.priority)


def _check_names(caller: Caller, asked: JobFilter, catalogs: dict[str, Catalog]) -> None:
    """A misspelt name would only give a count of zero."""
    types = {
        name for catalog in catalogs.values() for name, each in catalog.types.items() if caller.sees(each)
    }
    if asked.app and asked.app not in catalogs:
        raise NotFound(unknown("app", asked.app, catalogs))
    if asked.type and asked.type not in types:
        raise Invalid(unknown("type", asked.type, types))


async def _act(call: Call, verb: Verb, **details: Any) -> Job:
    job = await get_job(call)
    command = Act(origin=call.caller.origin, key=call.request_key, verb=verb, job_id=job.id, **details)
    await call.ask(subjects.scheduler(job.app, "command"), command, Accepted)
    return await get_job(call)


async def _act_on(call: Call, body: Bulk, states: list[State], app: str, ids: "array[int]") -> int:
    """Jobs leave their lanes from the back, so that none starts between two batches."""
    starts, count = range(0, len(ids), limits.PAGE_ROWS), 0
    for start in starts if body.action == "retry" else reversed(starts):
        command = ActInBulk(
            origin=call.caller.origin,
            key=secrets.token_hex(12),
            verb=body.action,
            job_ids=ids[start : start + limits.PAGE_ROWS].tolist(),
            states=states,
            note=body.note,
        )
        count += len((await call.ask(subjects.scheduler(app, "command"), command, Accepted)).ids)
    return count
