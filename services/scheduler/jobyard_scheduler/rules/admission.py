"""Makes jobs of what callers sent, by whichever route."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from jobyard.errors import Refused
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin, naming_entry
from jobyard_scheduler.rules import tasks
from jobyard_scheduler.rules.changes import Changes, ReceiptKey
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.new_jobs import as_run, make_job
from jobyard_scheduler.rules.runs import begin_run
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
    """Why it cannot be read, though the SQL functions let it in."""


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
        catalog = self._changes.catalog
        for index, new in enumerate(request.jobs):
            if new.type not in catalog.types or new.type in catalog.tasks:
                with naming_entry(index, len(request.jobs)):
                    self._check(new, origin)
        accepted = Accepted([], [])
        for index, new in enumerate(request.jobs):
            if job_id := self._earlier(new, origin):
                accepted.existing.append(index)
            else:
                job_id = next(self._ids)
                self._admit(self._make(new, origin, job_id))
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
            self._settle(job, entry, first)
        self._keep_receipt(new, origin, first or entry.id)

    def _settle(self, job: Job, entry: InboxEntry, first: int | None) -> None:
        """The caller has the job's id, so what would have been refused is recorded as its end."""
        try:
            self._check(entry.job, entry.origin)
        except Refused as refusal:
            job.error = str(refusal)
            end(self._changes, job, "skipped", "disabled")
            return
        if entry.error:
            job.error = entry.error
            end(self._changes, job, "failed", "arguments")
        elif first:
            job.duplicate_of = first
            end(self._changes, job, "skipped", "duplicate")
        else:
            self._admit(job)

    def _check(self, new: NewJob, origin: Origin) -> None:
        self._changes.catalog.type(new.type)
        if task := self._changes.catalog.task_from_code(new.type):
            tasks.check_run_now(self._changes, task, origin)

    def _earlier(self, new: NewJob, origin: Origin) -> int | None:
        if new.idempotency_key and (repeat := self._receipts.get((origin.caller, new.idempotency_key))):
            return repeat.ids[0]
        if task := self._changes.catalog.task_from_code(new.type):
            return tasks.state_of(self._changes, task).run_id
        key = twin_key(new.type, new.tenant, new.unique)
        return self._twins.get(key) if key else None

    def _keep_receipt(self, new: NewJob, origin: Origin, job_id: int) -> None:
        if new.idempotency_key and (key := (origin.caller, new.idempotency_key)) not in self._receipts:
            self._receipts[key] = self._changes.receipts[key] = Accepted([job_id], [])

    def _admit(self, job: Job) -> None:
        if key := twin_key(job.type, job.tenant, job.unique_key):
            self._twins[key] = job.id
        if job.task_id:
            begin_run(self._changes, self._changes.catalog.tasks_by_id[job.task_id], job)
        else:
            wait(self._changes, job)

    def _make(
        self,
        new: NewJob,
        origin: Origin,
        job_id: int,
        uuid: UUID | None = None,
        created_at: datetime | None = None,
    ) -> Job:
        task = self._changes.catalog.task_from_code(new.type)
        return make_job(
            self._changes,
            as_run(self._changes, task, new) if task else new,
            origin,
            job_id,
            task,
            uuid,
            created_at,
        )
