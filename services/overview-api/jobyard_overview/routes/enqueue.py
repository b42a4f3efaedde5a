"""Enqueuing jobs."""

import secrets

from jobyard import limits
from jobyard.errors import Conflict, Forbidden, Invalid, NotFound
from jobyard.messages import subjects
from jobyard.messages.api import Batch, BatchIds, Job
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, naming_entry
from jobyard.names import unknown
from jobyard.service.catalog import HOW_TO_DECLARE, Catalog
from jobyard.service.database import Lock
from jobyard_overview.access import WRITERS, Caller
from jobyard_overview.arguments import check_arguments
from jobyard_overview.calls import Call, Routes, digest
from jobyard_overview.routes.jobs import find_job

routes = Routes()

_APPEND = """
    SELECT * FROM jobyard.append(
        ARRAY(SELECT unnest(jobyard.checked_entries(part)) FROM unnest($1::json[]) part), $2
    )
"""


@routes.add("POST", "/jobs", WRITERS, 201)
async def enqueue_job(call: Call, body: NewJob) -> Job:
    """Answers 200 with the existing job for a `unique` twin or a repeated Idempotency-Key."""
    body.idempotency_key = body.idempotency_key or call.idempotency_key
    accepted = await _enqueue(call, [body], count=1)
    if accepted.existing:
        call.status = 200
    try:
        return await find_job(call, accepted.ids[0])
    except NotFound:
        raise Conflict("a job with this key exists, and is someone else's or has been deleted") from None


@routes.add("POST", "/jobs/batch", WRITERS, 201)
async def enqueue_batch(call: Call, body: Batch) -> BatchIds:
    """Stores all of the jobs or none."""
    keyed = {index for index, job in enumerate(body.jobs) if job.unique or job.idempotency_key}
    if key := call.idempotency_key:
        for index, job in enumerate(body.jobs):
            job.idempotency_key = job.idempotency_key or digest(key, index)
    accepted = await _enqueue(call, body.jobs, count=len(body.jobs) + 1) if body.jobs else Accepted([], [])
    return BatchIds(accepted.ids, [index for index in accepted.existing if index in keyed])


async def _enqueue(call: Call, jobs: list[NewJob], count: int) -> Accepted:
    catalogs = await call.catalogs()
    for index, job in enumerate(jobs):
        with naming_entry(index, count):
            if job.app not in catalogs:
                refusal = Invalid if call.caller.sees_app(job.app) else NotFound
                raise refusal(unknown("app", job.app, catalogs, HOW_TO_DECLARE))
            check_job(call.caller, catalogs[job.app], job)
    request = Enqueue(origin=call.caller.origin, key=secrets.token_hex(12), jobs=jobs)
    if len({job.app for job in jobs}) == 1 and len(encode(request)) <= limits.MESSAGE_BYTES:
        return await call.ask(subjects.scheduler(jobs[0].app, "enqueue"), request, Accepted)
    # No one turn could take these, so the inbox makes them atomic. The lock lets a repeat see the first.
    async with call.backend.database.locked(Lock.REQUEST, call.request_key) as connection:
        # In parts, because keys and tenants that were added here must not take a batch past its limit.
        parts = [encode(jobs[start : start + 20]) for start in range(0, len(jobs), 20)]
        row = await connection.fetchrow(_APPEND, parts, request.origin.caller)
    assert row
    return Accepted(row["ids"], row["existing"])


def check_job(caller: Caller, catalog: Catalog, job: NewJob, *, as_task: bool = False) -> None:
    defined = catalog.types.get(job.type)
    if not (defined and caller.sees(defined)):
        visible = [name for name, each in catalog.types.items() if caller.sees(each)]
        raise Invalid(unknown("type", job.type, visible, HOW_TO_DECLARE))
    if not as_task and (task := catalog.task_from_code(job.type)) and not caller.sees(task):
        raise Forbidden(f"to enqueue {job.type} is to run that task now, which this token may not")
    caller.claim_tenant(job)
    check_arguments(job, defined.args_schema)
