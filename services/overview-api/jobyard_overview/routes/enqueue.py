"""Enqueuing jobs."""

import asyncio
import secrets
import time

import asyncpg

from jobyard import limits
from jobyard.errors import Conflict, Forbidden, Full, Invalid, NotFound, Refused, Unavailable
from jobyard.messages import subjects
from jobyard.messages.api import Batch, BatchIds, Job
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, check_refs
from jobyard.names import quoted, unknown
from jobyard.tracing import current_traceparent, sending
from jobyard_overview import receipts
from jobyard_overview.access import WRITERS, Caller
from jobyard_overview.arguments import check_arguments
from jobyard_overview.calls import Call, Routes, digest
from jobyard_overview.observation import traceparent_in
from jobyard_overview.receipts import BatchKey
from jobyard_overview.routes.jobs import find_job
from jobyard_server.catalog.catalog import HOW_TO_DECLARE, Catalog
from jobyard_server.catalog.queueing import assign_lane
from jobyard_server.database.pool import Lock
from jobyard_server.database.statements import Statements
from jobyard_server.idempotency import scoped_key
from jobyard_server.reading.job_views import visible_among

routes = Routes()
sql = Statements(__file__)

_LONGEST_BUSY_SECONDS = 0.25
_FULL = "JY429"

# The routes have checked the batch's size, so the function is given no limit of its own.
_APPEND = "SELECT * FROM jobyard.append(jobyard.checked_entries($1, 2147483647), $2)"


@routes.add("POST", "/jobs", WRITERS, 201)
async def enqueue_job(call: Call, body: NewJob) -> Job:
    """Answers 200 with the existing job for a `unique` duplicate or a repeated Idempotency-Key."""
    body.idempotency_key = body.idempotency_key or call.idempotency_key
    accepted = await _enqueue(call, [body], is_batch=False)
    if accepted.existing:
        call.status = 200
    try:
        return await find_job(call, accepted.ids[0])
    except NotFound:
        raise Conflict("a job with this key exists, and is someone else's or has been deleted") from None


@routes.add("POST", "/jobs/batch", WRITERS, 201)
async def enqueue_batch(call: Call, body: Batch) -> BatchIds:
    """Stores all of the jobs or none. A repeat with the same Idempotency-Key gets the first answer."""
    if not body.jobs:
        return BatchIds([], [])
    accepted = await _enqueue(call, body.jobs, is_batch=True)
    return BatchIds(accepted.ids, accepted.existing)


async def _enqueue(call: Call, jobs: list[NewJob], *, is_batch: bool) -> Accepted:
    catalogs, key = await call.catalogs(), None
    # Keys hold within a type and tenant, so none is looked up for a job outside the token's scope.
    in_scope = [_is_in_scope(call.caller, catalogs, job) for job in jobs]
    if is_batch and call.idempotency_key and all(in_scope):
        key = BatchKey(call.caller.origin.caller, call.request_key, jobs)
        async with call.backend.database.connection() as connection:
            if first := await key.first_answer(connection):
                return first
    try:
        await _check(call, catalogs, jobs, is_batch=is_batch)
        return await _store_traced(call, jobs, key)
    except Refused as refusal:
        # What was valid when it was stored may not be now, and a refusal would say that nothing was stored.
        may_be_repeat = all(in_scope) and all(job.idempotency_key for job in jobs)
        if may_be_repeat and not isinstance(refusal, Unavailable) and (repeat := await _stored(call, jobs)):
            return repeat
        raise


def _is_in_scope(caller: Caller, catalogs: dict[str, Catalog], job: NewJob) -> bool:
    """It also gives the job the token's tenant, if it names none."""
    try:
        caller.claim_tenant(job)
    except NotFound:
        return False
    return job.app in catalogs and job.type in catalogs[job.app].types


async def _stored(call: Call, jobs: list[NewJob]) -> Accepted | None:
    """The request's first answer, or else what each job's own idempotency key has stored."""
    caller = call.caller.origin.caller
    apps, types, tenants, keys = zip(
        *((j.app, j.type, j.tenant, j.idempotency_key) for j in jobs), strict=True
    )
    async with call.backend.database.snapshot() as connection:
        if first := await receipts.find(connection, caller, scoped_key(_own_key(call), jobs)):
            return first
        rows = await sql.stored.rows(
            connection, caller=caller, apps=apps, types=types, tenants=tenants, keys=keys
        )
    ids = [row["id"] for row in rows]
    return Accepted(ids, list(range(len(ids)))) if all(ids) else None


async def _check(call: Call, catalogs: dict[str, Catalog], jobs: list[NewJob], *, is_batch: bool) -> None:
    check_refs(jobs)
    parents, apps_by_ref = await _visible_parents(call, jobs), {job.ref: job.app for job in jobs if job.ref}
    pause_at = time.monotonic() + _LONGEST_BUSY_SECONDS
    for index, job in enumerate(jobs):
        # Megabytes of typed lists take seconds to check, and other requests and the probes must not wait.
        if time.monotonic() > pause_at:
            await asyncio.sleep(0.02)
            pause_at = time.monotonic() + _LONGEST_BUSY_SECONDS
        try:
            if job.app not in catalogs:
                kind = Invalid if call.caller.sees_app(job.app) else NotFound
                raise kind(unknown("app", job.app, catalogs, HOW_TO_DECLARE))
            check_job(call.caller, catalogs[job.app], job)
            for parent in job.depends_on or ():
                if (apps_by_ref[parent] if isinstance(parent, str) else parents.get(parent)) != job.app:
                    raise Invalid(f"depends_on: app {job.app} has no job {quoted(parent)}")
        except Refused as refusal:
            if not is_batch:
                raise
            raise type(refusal)(f"jobs[{index}]: {refusal}") from None


async def _store_traced(call: Call, jobs: list[NewJob], key: BatchKey | None) -> Accepted:
    if not (untraced := [job for job in jobs if not job.traceparent]):
        return await _store(call, jobs, key)
    app, type = (jobs[0].app, jobs[0].type) if len(jobs) == 1 else (None, None)
    with sending(app, type, current_traceparent()) as span:
        # Without a provider of its own, the API still hands on the caller's trace.
        traceparent = current_traceparent() or traceparent_in(call.request)
        for job in untraced:
            job.traceparent = traceparent
        accepted = await _store(call, jobs, key)
        if span and type:
            span.set_attribute("messaging.message.id", str(accepted.ids[0]))
        elif span:
            span.set_attribute("messaging.batch.message_count", len(jobs))
        return accepted


async def _store(call: Call, jobs: list[NewJob], key: BatchKey | None) -> Accepted:
    request = Enqueue(origin=call.caller.origin, key=key.of_request if key else _own_key(call), jobs=jobs)
    if len({job.app for job in jobs}) == 1 and len(encode(request)) <= limits.MESSAGE_BYTES:
        if key:
            # It stays, whatever follows: a batch that gets no answer may yet be stored.
            async with call.backend.database.connection() as connection, connection.transaction():
                await key.reserve(connection, "scheduler")
        return await call.ask(subjects.scheduler(jobs[0].app, "enqueue"), request, Accepted)
    # No one turn could take these, so the inbox makes them atomic. The lock lets a repeat see the first.
    async with call.backend.database.locked(Lock.REQUEST, call.request_key) as connection:
        if key:
            if repeat := await key.first_answer(connection):
                return repeat
            await key.reserve(connection, "inbox")
        try:
            row = await connection.fetchrow(_APPEND, encode(jobs), request.origin.caller)
        except asyncpg.DataError as error:
            raise Invalid(str(error)) from None
        except asyncpg.PostgresError as error:
            raise (Full(str(error)) if error.sqlstate == _FULL else error) from None
        assert row
        accepted = Accepted(row["ids"], row["existing"])
        if key:
            await key.keep(connection, accepted)
    return accepted


def _own_key(call: Call) -> str:
    """The scheduler gives a request that it has seen its first answer, which tells who made the job."""
    given = call.request.headers.get("Request-Key")
    return digest("Request-Key", call.request.path, given) if given else secrets.token_hex(12)


async def _visible_parents(call: Call, jobs: list[NewJob]) -> dict[int, str]:
    """The app of each existing job that is depended on, if the caller may see it."""
    if not (ids := {each for job in jobs for each in job.depends_on or () if isinstance(each, int)}):
        return {}
    async with call.backend.database.snapshot() as connection:
        return await visible_among(connection, call.caller, ids)


def check_job(caller: Caller, catalog: Catalog, job: NewJob, *, as_task: bool = False) -> None:
    defined = catalog.types.get(job.type)
    if not (defined and caller.sees(defined)):
        visible = [name for name, each in catalog.types.items() if caller.sees(each)]
        raise Invalid(unknown("type", job.type, visible, HOW_TO_DECLARE))
    if not as_task and (task := catalog.task_from_code(job.type)):
        if not caller.sees(task):
            raise Forbidden(f"to enqueue {job.type} is to run that task now, and you may not")
        task.check_run(job)
    caller.claim_tenant(job)
    if job.debounce is not None and job.unique and caller.token.role == "user":
        # It must neither replace the arguments of somebody else's job, nor have its own job take in theirs.
        job.unique = f"{job.unique[:200]} ({digest(caller.token.name, job.unique)})"
    check_arguments(job, defined.args_schema, defined.earlier_args_schemas)
    assign_lane(catalog, job)
    if not as_task:
        caller.check_may_hold_up(catalog, job.queue)
