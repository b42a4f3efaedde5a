"""Acting on one job."""

import asyncio
from typing import Any

from jobyard.messages import subjects
from jobyard.messages.api import CancelBody, Job, JobPatch
from jobyard.messages.commands import Cancel, JobCommand, Retry, SetPriority
from jobyard.messages.jobs import Accepted
from jobyard_overview.access import OPERATORS, WRITERS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.routes.jobs import get_job

routes = Routes()


@routes.add("POST", "/jobs/{id}/cancel", WRITERS)
async def cancel_job(call: Call, body: CancelBody) -> Job:
    """A running job stays `running` until its handler has stopped. The answer waits a second for that."""
    job = await _command(call, Cancel, note=body.note)
    for pause in (0.02, 0.05, 0.1, 0.2, 0.3, 0.4):
        if job.state != "running":
            break
        await asyncio.sleep(pause)
        job = await get_job(call)
    return job


@routes.add("POST", "/jobs/{id}/retry", WRITERS)
async def retry_job(call: Call) -> Job:
    """Puts a job that did not complete back in line, with fresh attempts."""
    return await _command(call, Retry)


@routes.add("PATCH", "/jobs/{id}", OPERATORS)
async def change_job(call: Call, body: JobPatch) -> Job:
    """Changes a waiting job's priority."""
    return await _command(call, SetPriority, priority=body.priority)


async def _command(call: Call, kind: type[JobCommand], **details: Any) -> Job:
    job = await get_job(call)
    command = kind(origin=call.caller.origin, key=call.request_key, job_id=job.id, **details)
    await call.ask(subjects.scheduler(job.app, "command"), command, Accepted)
    return await get_job(call)
