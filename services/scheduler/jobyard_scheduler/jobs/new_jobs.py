"""Makes a job, with the settings that it keeps for life copied into it."""

from contextlib import suppress
from datetime import datetime
from uuid import UUID

from msgspec import Raw, structs

from jobyard.errors import Invalid
from jobyard.messages.jobs import NewJob, Origin
from jobyard.messages.leases import MOST_SLOTS
from jobyard.messages.settings import RunSettings, TypeSettings
from jobyard.tracing import Attributes, start_messaging_span, traceparent_of
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job, Payload
from jobyard_server.catalog.defined import Defined, Task
from jobyard_server.catalog.queueing import assign_lane, settings_in
from jobyard_server.limits.keys import gate_keys_of

# An entry of the inbox must become a job even if its type is gone, so that it can fail visibly.
_UNKNOWN = Defined(kind="type", name="", settings=TypeSettings())


def as_run(turn: Turn, task: Task, asked: NewJob | None = None) -> NewJob:
    """What to enqueue for a run. `asked` is what someone enqueued to run a task from code now."""
    catalog = turn.catalog
    new = asked or NewJob(app=catalog.app, type=task.type, args=Raw(task.args))
    run = structs.replace(
        new,
        tenant=task.tenant,
        owner=task.name,
        unique=None,
        description=new.description or task.settings.title,
        content=new.content or task.content,
        queue=task.settings.queue or new.queue,
    )
    # A schedule has nobody to refuse. A run that lacks its key goes into the lane without one.
    with suppress(Invalid):
        assign_lane(catalog, run)
    return run


def make_job(
    turn: Turn,
    new: NewJob,
    origin: Origin,
    job_id: int,
    task: Task | None = None,
    uuid: UUID | None = None,
    created_at: datetime | None = None,
) -> Job:
    """`new` has had its lane assigned."""
    catalog, created_at = turn.catalog, created_at or turn.now
    settings = settings_in(catalog, new.queue, task or catalog.types.get(new.type) or _UNKNOWN)  # type: ignore[misc]
    owner = catalog.tasks.get(new.owner) if new.owner else None
    priority = new.priority
    if priority is None:
        priority = owner.settings.priority if owner and "priority" in owner.given else settings.priority
    timeout = settings.timeout if new.timeout is None else new.timeout
    turn.payloads[job_id] = Payload(uuid, new.args, origin.parent, new.description, new.content)
    return Job(
        id=job_id,
        created_at=created_at,
        type=new.type,
        task=task.name if task else None,
        task_id=task.id if task else None,
        queue=new.queue,
        key=new.key,
        tenant=new.tenant,
        unique_key=new.unique,
        system=settings.system,
        started_by=origin.started_by,
        owner=new.owner,
        traceparent=new.traceparent or _start_trace(turn, new, job_id, task),
        labels=new.labels or None,
        args_bytes=len(new.args),
        slots=1 if settings.slots == 1 else _slots(settings, owner),
        attempts=new.attempts or settings.attempts,
        backoff_seconds=settings.backoff.total_seconds(),
        max_backoff_seconds=settings.max_backoff.total_seconds(),
        timeout_seconds=timeout.total_seconds() if timeout else None,
        on_lost=settings.on_lost,
        deadline=new.deadline,
        priority=int(priority),
        run_at=new.run_at if new.delay is None else created_at + new.delay,
        gate_keys=gate_keys_of(catalog, new.type, new.args) if catalog.limits else None,
    )


def _start_trace(turn: Turn, new: NewJob, job_id: int, task: Task | None) -> str | None:
    """So that a job which came without a trace has one for all of its attempts and events."""
    if not turn.tracer:
        return None
    attributes: Attributes = {"messaging.message.id": str(job_id), "jobyard.app": turn.app}
    if task:
        attributes["jobyard.task"] = task.name
    span = start_messaging_span(turn.tracer, "create", new.type, None, attributes)
    span.end()
    return traceparent_of(span)


def _slots(settings: RunSettings, owner: Task | None) -> int:
    of_owner = owner.settings.max_slots if owner and "max_slots" in owner.given else None
    most = min(settings.max_slots or MOST_SLOTS, of_owner or MOST_SLOTS)
    return -most if settings.slots == "auto" else min(settings.slots, most)
