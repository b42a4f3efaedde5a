"""Makes jobs of what callers sent, by whichever route."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin, naming_entry
from jobyard_scheduler.rules.changes import Changes, Payload, ReceiptKey
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.transitions import end, wait

TwinKey = tuple[str, str, str]
"""Type, tenant and unique key."""


class InboxEntry(NamedTuple):
    """A job whose caller has been given its id already."""

    id: int
    uuid: UUID
    created_at: datetime
    origin: Origin
    job: NewJob
    existing_id: int | None
    completed_twin: int | None
    """A twin that completed while the caller's transaction was open."""
    error: str | None
    """Why its options cannot be read."""


def twin_key(type: str, tenant: str | None, unique: str | None) -> TwinKey | None:
    return (type, tenant or "", unique) if unique else None


class Admission:
    """`receipts` and `twins` are what the tables hold for the jobs in question. `ids` are unused ids."""

    def __init__(
        self,
        changes: Changes,
        receipts: dict[ReceiptKey, Accepted],
        twins: dict[TwinKey, int],
        ids: Iterator[int],
    ) -> None:
        self._changes, self._receipts, self._twins, self._ids = changes, receipts, twins, ids

    def accept(self, request: Enqueue) -> Accepted:
        """Admits all of the request's jobs, or raises and admits none."""
        origin = request.origin
        if repeat := self._receipts.get((origin.caller, request.key)):
            return repeat
        for index, new in enumerate(request.jobs):
            if new.type not in self._changes.catalog.types:
                with naming_entry(index, len(request.jobs)):
                    self._changes.catalog.type(new.type)
        accepted = Accepted([], [])
        for index, new in enumerate(request.jobs):
            if job_id := self._earlier(new, origin):
                accepted.existing.append(index)
            else:
                job_id = next(self._ids)
                self._admit(self._make(new, origin, job_id, None, self._changes.now))
            self._keep_receipt(new, origin, job_id)
            accepted.ids.append(job_id)
        self._receipts[origin.caller, request.key] = self._changes.receipts[origin.caller, request.key] = (
            accepted
        )
        return accepted

    def accept_from_inbox(self, entry: InboxEntry) -> None:
        new, origin = entry.job, entry.origin
        first = entry.existing_id
        if not first:
            first = self._earlier(new, origin) or entry.completed_twin
            job = self._make(new, origin, entry.id, entry.uuid, entry.created_at)
            if entry.error:
                job.error = entry.error
                end(self._changes, job, "failed", "arguments")
            elif first:
                job.duplicate_of = first
                end(self._changes, job, "skipped", "duplicate")
            else:
                self._admit(job)
        self._keep_receipt(new, origin, first or entry.id)

    def _earlier(self, new: NewJob, origin: Origin) -> int | None:
        if new.idempotency_key and (repeat := self._receipts.get((origin.caller, new.idempotency_key))):
            return repeat.ids[0]
        key = twin_key(new.type, new.tenant, new.unique)
        return self._twins.get(key) if key else None

    def _keep_receipt(self, new: NewJob, origin: Origin, job_id: int) -> None:
        if new.idempotency_key and (key := (origin.caller, new.idempotency_key)) not in self._receipts:
            self._receipts[key] = self._changes.receipts[key] = Accepted([job_id], [])

    def _admit(self, job: Job) -> None:
        if key := twin_key(job.type, job.tenant, job.unique_key):
            self._twins[key] = job.id
        wait(self._changes, job)

    def _make(self, new: NewJob, origin: Origin, job_id: int, uuid: UUID | None, created_at: datetime) -> Job:
        settings = self._changes.catalog.types[new.type].settings
        timeout = settings.timeout if new.timeout is None else new.timeout
        self._changes.payloads[job_id] = Payload(uuid, new.args, origin.parent, new.description, new.content)
        return Job(
            id=job_id,
            created_at=created_at,
            type=new.type,
            task=None,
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
            priority=int(settings.priority if new.priority is None else new.priority),
            run_at=new.run_at if new.delay is None else created_at + new.delay,
        )
