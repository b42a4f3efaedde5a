"""Makes jobs of what callers sent, by whichever route."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from msgspec import structs

from jobyard.errors import Conflict, Forbidden, Invalid, Refused
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin, check_refs, in_entry
from jobyard_scheduler.rules import lanes, tasks
from jobyard_scheduler.rules.changes import Changes, ReceiptKey
from jobyard_scheduler.rules.dependencies import depend
from jobyard_scheduler.rules.job import Job
from jobyard_scheduler.rules.new_jobs import as_run, make_job
from jobyard_scheduler.rules.runs import begin_run
from jobyard_scheduler.rules.transitions import end, wait
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.queueing import assign_lane
from jobyard_server.idempotency import scoped_key

TwinKey = tuple[str, str, str]
"""The type's current name, tenant and unique key."""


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


def twin_key(catalog: Catalog, type: str, tenant: str | None, unique: str | None) -> TwinKey | None:
    return (catalog.current_name(type), tenant or "", unique) if unique else None


class SentKey(NamedTuple):
    """The idempotency key of a request or of one job, with the jobs that it came with."""

    caller: str
    key: str
    jobs: Sequence[NewJob]

    @property
    def scoped(self) -> ReceiptKey:
        return self.caller, scoped_key(self.key, self.jobs)

    @property
    def bare(self) -> ReceiptKey:
        """As version 0.1.0 stored it."""
        return self.caller, self.key


def sent_keys(requests: Sequence[Enqueue]) -> list[SentKey]:
    """Those by which a repeat of a request, or of one of its jobs, is known."""
    return [_key_of_request(request) for request in requests] + [
        key for request in requests for new in request.jobs if (key := key_of_job(new, request.origin))
    ]


def receipt_keys(sent: Sequence[SentKey]) -> list[ReceiptKey]:
    return [key for each in sent for key in (each.scoped, each.bare)]


def key_of_job(new: NewJob, origin: Origin) -> SentKey | None:
    return SentKey(origin.caller, new.idempotency_key, [new]) if new.idempotency_key else None


def keys_under_other_names(catalog: Catalog, new: NewJob, origin: Origin) -> list[SentKey]:
    """A job's key holds across a rename of its type."""
    if not new.idempotency_key:
        return []
    renamed = (structs.replace(new, type=name) for name in catalog.other_names(new.type))
    return [SentKey(origin.caller, new.idempotency_key, [each]) for each in renamed]


def _key_of_request(request: Enqueue) -> SentKey:
    return SentKey(request.origin.caller, request.key, request.jobs)


@dataclass
class Admission:
    """`receipts`, `twins` and `known` start as what the tables hold for the jobs in question."""

    changes: Changes
    receipts: dict[ReceiptKey, Accepted]
    twins: dict[TwinKey, int]
    known: dict[int, Job]
    """The jobs that may be depended on."""
    unused_ids: Iterator[int]

    def earlier_answer(self, request: Enqueue) -> Accepted | None:
        return self.receipts.get(_key_of_request(request).scoped)

    def check(self, request: Enqueue) -> None:
        """Raises unless all of the request's jobs can be admitted."""
        check_refs(request.jobs)
        for index, new in enumerate(request.jobs):
            try:
                if task := self.changes.catalog.task_from_code(new.type):
                    task.check_run(new, is_from_handler=bool(request.origin.parent))
                self._check(new, request.origin)
            except Refused as refusal:
                raise in_entry(refusal, index, len(request.jobs)) from None

    def accept(self, new: NewJob, origin: Origin, answer: Accepted, refs: dict[str, int]) -> None:
        """Admits the next job of a checked request, and adds it to the request's answer and refs."""
        if job_id := self._earlier(new, origin):
            answer.existing.append(len(answer.ids))
        else:
            job_id = next(self.unused_ids)
            self._admit(self._make(new, origin, job_id), new, refs)
        answer.ids.append(job_id)
        self._keep_receipt(new, origin, job_id)
        if new.ref:
            refs[new.ref] = job_id

    def keep_answer(self, request: Enqueue, answer: Accepted) -> None:
        key = _key_of_request(request).scoped
        self.receipts[key] = self.changes.receipts[key] = answer

    def accept_from_inbox(self, entry: InboxEntry) -> None:
        """The caller has the job's id, so what would have been refused is recorded as its end."""
        new, origin, first = entry.job, entry.origin, entry.existing_id
        if not first:
            refusal: Refused | None = Invalid(entry.error) if entry.error else None
            try:
                self._check(new, origin)
            except Refused as error:
                refusal = error
            first = self._earlier(new, origin) or entry.completed_twin
            parents = list(self._parents(new, {}))
            job = self._make(new, origin, entry.id, entry.uuid, entry.created_at)
            if first or refusal:
                # It may yet be retried by hand.
                depend(self.changes, job, parents, always=bool(new.always))
            if first:
                job.duplicate_of, job.error = first, None
                end(self.changes, job, "skipped", "duplicate")
            elif isinstance(refusal, Conflict | Forbidden):
                job.error = str(refusal)
                end(self.changes, job, "skipped", "disabled")
            elif refusal:
                job.error = str(refusal)
                end(self.changes, job, "failed", "arguments")
            else:
                self._admit(job, new, {})
        self._keep_receipt(new, origin, first or entry.id)

    def _check(self, new: NewJob, origin: Origin) -> None:
        catalog = self.changes.catalog
        assign_lane(catalog, new)
        if task := catalog.task_from_code(new.type):
            if new.run_at or new.delay is not None or new.depends_on:
                raise Invalid(
                    f"to enqueue task {task.name} is to run it now: leave out run_at, delay and depends_on"
                )
            tasks.check_run_now(self.changes, task, origin)
        if new.depends_on:
            _check_parents(new, self.known, catalog.app)

    def _earlier(self, new: NewJob, origin: Origin) -> int | None:
        catalog = self.changes.catalog
        if sent := key_of_job(new, origin):
            for each in (sent, *keys_under_other_names(catalog, new, origin)):
                if repeat := self.receipts.get(each.scoped):
                    return repeat.ids[0]
        if task := catalog.task_from_code(new.type):
            return tasks.state_of(self.changes, task).run_id
        key = twin_key(catalog, new.type, new.tenant, new.unique)
        return self.twins.get(key) if key else None

    def _keep_receipt(self, new: NewJob, origin: Origin, job_id: int) -> None:
        if (sent := key_of_job(new, origin)) and (key := sent.scoped) not in self.receipts:
            self.receipts[key] = self.changes.receipts[key] = Accepted([job_id], [])

    def _make(
        self,
        new: NewJob,
        origin: Origin,
        job_id: int,
        uuid: UUID | None = None,
        created_at: datetime | None = None,
    ) -> Job:
        task = self.changes.catalog.task_from_code(new.type)
        asked = as_run(self.changes, task, new) if task else new
        job = self.known[job_id] = make_job(self.changes, asked, origin, job_id, task, uuid, created_at)
        return job

    def _admit(self, job: Job, new: NewJob, refs: dict[str, int]) -> None:
        changes = self.changes
        if new.depends_on:
            depend(changes, job, self._parents(new, refs), always=bool(new.always))
        if job.broken:
            # If it does not stay in its lane, it still needs a place by which to come back with the others.
            lanes.join(changes, job)
            end(changes, job, "skipped", "dependency")
            return
        if key := twin_key(changes.catalog, job.type, job.tenant, job.unique_key):
            self.twins[key] = job.id
        if job.task_id:
            begin_run(changes, changes.catalog.tasks_by_id[job.task_id], job)
        else:
            lanes.join(changes, job)
            wait(changes, job)

    def _parents(self, new: NewJob, refs: dict[str, int]) -> Iterator[Job]:
        """To depend on a duplicate is to depend on the job that does its work."""
        for each in new.depends_on or ():
            if parent := self.known.get(refs.get(each, 0) if isinstance(each, str) else each):
                is_duplicate = parent.reason == "duplicate"
                yield self.known.get(parent.duplicate_of or 0, parent) if is_duplicate else parent


def _check_parents(new: NewJob, known: Container[int], app: str) -> None:
    for parent in new.depends_on or ():
        if isinstance(parent, int) and parent not in known:
            raise Invalid(f"depends_on: app {app} has no job {parent}")
