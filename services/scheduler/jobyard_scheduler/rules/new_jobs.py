"""Makes a job, with the settings that it keeps for life copied into it."""

from datetime import datetime
from uuid import UUID

from msgspec import Raw, structs

from jobyard.messages.jobs import NewJob, Origin
from jobyard.service.catalog import Task
from jobyard_scheduler.rules.changes import Changes, Payload
from jobyard_scheduler.rules.job import Job


def as_run(changes: Changes, task: Task, asked: NewJob | None = None) -> NewJob:
    """What to enqueue for a run. `asked` is what someone enqueued to run a task from code now."""
    new = asked or NewJob(app=changes.catalog.app, type=task.type, args=Raw(task.args))
    return structs.replace(
        new,
        tenant=task.tenant,
        owner=task.name,
        unique=None,
        description=new.description or task.settings.title,
        content=new.content or task.content,
    )


def make_job(
    changes: Changes,
    new: NewJob,
    origin: Origin,
    job_id: int,
    task: Task | None = None,
    uuid: UUID | None = None,
    created_at: datetime | None = None,
) -> Job:
    catalog, created_at = changes.catalog, created_at or changes.now
    settings = task.settings if task else catalog.types[new.type].settings
    owner = catalog.tasks.get(new.owner) if new.owner else None
    priority = new.priority
    if priority is None:
        priority = owner.settings.priority if owner and "priority" in owner.given else settings.priority
    timeout = settings.timeout if new.timeout is None else new.timeout
    changes.payloads[job_id] = Payload(uuid, new.args, origin.parent, new.description, new.content)
    return Job(
        id=job_id,
        created_at=created_at,
        type=new.type,
        task=task.name if task else None,
        task_id=task.id if task else None,
        queue=None,
        key=None,
        tenant=new.tenant,
        unique_key=new.unique,
        system=settings.system,
        started_by=origin.started_by,
        owner=new.owner,
        traceparent=new.traceparent,
        labels=new.labels or None,
        args_bytes=len(new.args),
        slots=1,
        attempts=new.attempts or settings.attempts,
        backoff_seconds=settings.backoff.total_seconds(),
        max_backoff_seconds=settings.max_backoff.total_seconds(),
        timeout_seconds=timeout.total_seconds() if timeout else None,
        on_lost=settings.on_lost,
        deadline=new.deadline,
        priority=int(priority),
        run_at=new.run_at if new.delay is None else created_at + new.delay,
    )
