"""Makes jobs of what callers sent: first what is in the inbox, and then what came over NATS."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from msgspec.structs import replace

from jobyard.errors import Conflict, Forbidden, Invalid, Refused
from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin, check_refs, in_entry
from jobyard_scheduler.dependencies.following import depend
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs import debounce
from jobyard_scheduler.jobs.inbox import InboxEntry
from jobyard_scheduler.jobs.job import Job, UniqueKey, unique_key_of
from jobyard_scheduler.jobs.keys import SentKey, keys_of_job, sent_key
from jobyard_scheduler.jobs.new_jobs import as_run, make_job
from jobyard_scheduler.jobs.retrying import in_its_lane
from jobyard_scheduler.jobs.transitions import ended, with_ending
from jobyard_scheduler.limits.quota import over_quota
from jobyard_scheduler.tasks import rules as tasks
from jobyard_scheduler.tasks.runs import begin_run
from jobyard_server.catalog.queueing import assign_lane
from jobyard_server.receipts import ReceiptKey


@dataclass
class Admission:
    """It alone judges what is a duplicate. The holders of the jobs' unique keys must have been loaded."""

    turn: Turn
    receipts: dict[ReceiptKey, Accepted]
    parents: dict[int, Job]
    """The stored jobs that may be depended on, or take in a debounced enqueue."""

    def answer(self, request: Enqueue, key: SentKey) -> Accepted | Refused:
        """Admits all of the request's jobs or none."""
        if earlier := self.receipts.get(key.scoped):
            return earlier
        try:
            check_refs(request.jobs)
        except Refused as refusal:
            return refusal
        for index, new in enumerate(request.jobs):
            if problem := self._refusal(new, request.origin, checks_run_options=True):
                return in_entry(problem, index, len(request.jobs))
        if self.turn.catalog.has_quota and (full := over_quota(self.turn, self._new_among(request))):
            return full
        answer, refs = Accepted([], []), dict[str, int]()
        for new in request.jobs:
            if job_id := self._join_earlier(new, request.origin):
                answer.existing.append(len(answer.ids))
            else:
                job_id = self.turn.new_ids.pop()
                self._admit(self._make(new, request.origin, job_id, refs))
            answer.ids.append(job_id)
            self._keep_receipt(new, request.origin, job_id)
            if new.ref:
                refs[new.ref] = job_id
        self.receipts[key.scoped] = self.turn.receipts[key.scoped] = answer
        return answer

    def accept(self, entry: InboxEntry) -> None:
        """The caller has the job's id, so what would have been refused is recorded as its end."""
        turn, new, origin, first = self.turn, entry.job, entry.origin, entry.existing_id
        # The job that a debounced entry's caller was given may have started since, without these arguments.
        if not first or new.debounce is not None:
            refusal = Invalid(entry.error) if entry.error else self._refusal(new, origin)
            first = (self._earlier if refusal else self._join_earlier)(new, origin)
            first = first or (entry.completed_duplicate if new.debounce is None else None)
        if not (first and entry.existing_id):
            job = self._make(new, origin, entry.id, {}, entry.uuid, entry.created_at)
            if first:
                skipped = ended(job, turn, "skipped", "duplicate", error=None)
                change(turn, None, with_ending(skipped, duplicate_of=first))
            else:
                self._admit(job, refusal)
        self._keep_receipt(new, origin, entry.existing_id or first or entry.id)
        turn.admitted.append(entry.id)

    def adopt(self, new: NewJob, origin: Origin, job_id: int) -> int:
        """For a flow's child. Returns the job that the flow is to wait for, which ends at once if refused."""
        refusal = self._refusal(new, origin)
        if not (first := (self._earlier if refusal else self._join_earlier)(new, origin)):
            self._admit(replace(self._make(new, origin, job_id, {}), is_child=True), refusal)
        self._keep_receipt(new, origin, first or job_id)
        return first or job_id

    def _refusal(self, new: NewJob, origin: Origin, *, checks_run_options: bool = False) -> Refused | None:
        """For entries of the inbox and for children, the options of a task's run were checked on arrival."""
        catalog = self.turn.catalog
        try:
            task = catalog.task_from_code(new.type)
            if task and checks_run_options:
                task.check_run(new, is_from_handler=bool(origin.parent))
            assign_lane(catalog, new)
            if task:
                if new.run_at or new.delay is not None or new.depends_on or new.debounce is not None:
                    raise Invalid(
                        f"to enqueue task {task.name} is to run it now:"
                        f" leave out run_at, delay, debounce and depends_on"
                    )
                tasks.check_run_now(self.turn, task, origin)
            for parent in new.depends_on or ():
                if isinstance(parent, int) and not self._job(parent):
                    raise Invalid(f"depends_on: app {catalog.app} has no job {parent}")
        except Refused as refusal:
            return refusal
        return None

    def _repeated(self, new: NewJob, origin: Origin) -> int | None:
        for sent in keys_of_job(self.turn.catalog, new, origin):
            if repeat := self.receipts.get(sent.scoped):
                return repeat.ids[0]
        return None

    def _earlier(self, new: NewJob, origin: Origin) -> int | None:
        """The job that this enqueue would be given in place of a new one."""
        if new.idempotency_key and (repeat := self._repeated(new, origin)):
            return repeat
        if task := self.turn.catalog.task_from_code(new.type):
            return tasks.state_of(self.turn, task).run_id
        if new.debounce is not None:
            return taker.id if (taker := debounce.taker_among(self._holders(new))) else None
        return max(self.turn.holders_of(self._key_of(new)), default=None) if new.unique else None

    def _join_earlier(self, new: NewJob, origin: Origin) -> int | None:
        """Like `_earlier`, and a debounced job gets the new arguments, unless this enqueue is a repeat."""
        job_id = self._earlier(new, origin)
        if job_id and new.debounce is not None and not self._repeated(new, origin):
            debounce.take_in(self.turn, self.turn.jobs.get(job_id) or self.parents[job_id], new)
        return job_id

    def _new_among(self, request: Enqueue) -> Iterator[NewJob]:
        """The entries that would make a job, apart from tasks' runs."""
        seen: set[object] = set()
        for new in request.jobs:
            keys = {self._key_of(new), new.idempotency_key and (new.idempotency_key, new.type, new.tenant, 0)}
            is_run = self.turn.catalog.task_from_code(new.type)
            if not (is_run or keys & seen or self._earlier(new, request.origin)):
                yield new
            seen.update(filter(None, keys))

    def _key_of(self, new: NewJob) -> UniqueKey | None:
        return unique_key_of(self.turn.catalog, new.type, new.tenant, new.unique)

    def _holders(self, new: NewJob) -> list[Job]:
        return list(filter(None, map(self._job, self.turn.holders_of(self._key_of(new)))))

    def _keep_receipt(self, new: NewJob, origin: Origin, job_id: int) -> None:
        if (
            new.idempotency_key
            and (key := sent_key(origin, new.idempotency_key, [new]).scoped) not in self.receipts
        ):
            self.receipts[key] = self.turn.receipts[key] = Accepted([job_id], [])

    def _make(
        self,
        new: NewJob,
        origin: Origin,
        job_id: int,
        refs: dict[str, int],
        uuid: UUID | None = None,
        created_at: datetime | None = None,
    ) -> Job:
        turn = self.turn
        task = turn.catalog.task_from_code(new.type)
        job = make_job(turn, as_run(turn, task, new) if task else new, origin, job_id, task, uuid, created_at)
        if new.debounce is not None and not task:
            return debounce.as_debounced(turn, job, new, self._holders(new))
        if not new.depends_on:
            return job
        named = filter(
            None, (self._job(refs.get(each, 0) if isinstance(each, str) else each) for each in new.depends_on)
        )
        # To depend on a duplicate is to depend on the job that does its work.
        parents = [self._job(duplicate_of(each) or 0) or each for each in named]
        return depend(turn, job, parents, always=bool(new.always))

    def _job(self, job_id: int) -> Job | None:
        return self.turn.jobs.get(job_id) or self.parents.get(job_id)

    def _admit(self, job: Job, refusal: Refused | None = None) -> None:
        turn = self.turn
        if refusal:
            change(turn, None, _refused(job, refusal, turn))
        elif job.task_id:
            begin_run(turn, turn.catalog.tasks_by_id[job.task_id], job)
        elif job.broken:
            # Even if it leaves its lane, it needs a position by which to come back with the others.
            placed = replace(in_its_lane(turn, job), phase=job.phase)
            change(turn, None, ended(placed, turn, "skipped", "dependency"))
        else:
            change(turn, None, in_its_lane(turn, job))


def _refused(job: Job, refusal: Refused, turn: Turn) -> Job:
    if isinstance(refusal, Conflict | Forbidden):
        return ended(job, turn, "skipped", "disabled", error=str(refusal))
    return ended(job, turn, "failed", "arguments", error=str(refusal))


def duplicate_of(job: Job) -> int | None:
    return getattr(job.phase, "duplicate_of", None) if job.reason == "duplicate" else None
