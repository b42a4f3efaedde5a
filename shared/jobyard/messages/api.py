"""The bodies of the HTTP API."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.mail_addresses import MOST_RECIPIENTS, is_address
from jobyard.messages.commands import BulkVerb, ExpectedState
from jobyard.messages.fields import Id, Note, Priority, State, Strict, Text, Time, check_time, priority_number
from jobyard.messages.jobs import JobFilter, NewJob
from jobyard.messages.steps import FlowSummary
from jobyard.names import quoted

T = TypeVar("T")
PageSize = Annotated[int, Meta(ge=1, le=limits.PAGE_ROWS)]

RECIPIENT_ROLES = ("admins", "starter", "content_owner")


class Problem(Struct, kw_only=True):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: Annotated[
        str | None, Meta(description="The field or parameter at fault, with which `detail` then begins")
    ] = None


class Page(Struct, Generic[T]):
    items: list[T]
    next: str | None = None


class Batch(Strict, kw_only=True):
    jobs: Annotated[list[NewJob], Meta(max_length=limits.BATCH_JOBS)]


class BatchIds(Struct, omit_defaults=True):
    ids: list[int]
    existing: Annotated[
        list[int], Meta(description="Positions of jobs whose own `unique` or idempotency key existed")
    ] = []


class Bulk(Strict, kw_only=True):
    action: BulkVerb
    filter: Annotated[
        dict[str, Any], Meta(description="The filters of GET /jobs. A null or empty one is refused.")
    ]
    dry_run: bool = False
    as_of: Annotated[
        Time | None, Meta(description="Of a dry run of the past hour: take only jobs that it counted")
    ] = None
    note: Note | None = None

    def __post_init__(self) -> None:
        check_time("as_of", self.as_of)


class BulkCount(Struct, omit_defaults=True):
    """Only a dry run has more than `count`."""

    count: int
    as_of: datetime | None = None
    states: Annotated[dict[ExpectedState, int] | None, Meta(description="The count by state")] = None


class BacklogQuery(Strict, kw_only=True):
    type: Text | None = None


class Backlog(Struct):
    """Ready jobs could start right now: they are not delayed, held or blocked. Pollers take no slots."""

    ready_slots: int = 0
    running_slots: int = 0
    oldest_ready_seconds: float = 0
    ready_jobs: int = 0
    running_jobs: int = 0
    is_lower_bound: Annotated[bool, Meta(description="More jobs may be ready than it has counted")] = False


class MoreSlots(Strict, kw_only=True):
    more_slots: Annotated[int, Meta(ge=0, le=1_000_000, description="Added slots, which take every type")] = 0


class BacklogForecast(Struct, kw_only=True):
    """Of the jobs that are due. Those that wait for a time, a lane or another job are not among them."""

    jobs: int
    stuck_jobs: Annotated[int, Meta(description="Left out: paused, at a limit of zero, or with no server")]
    slots: Annotated[int, Meta(description="With the added ones")]
    seconds: Annotated[float, Meta(description="Until `jobs` have run, if no more come")]
    seconds_with_arrivals: Annotated[
        float | None, Meta(description="If jobs keep coming as they have lately. Null if that is never.")
    ]
    limit: Annotated[str | None, Meta(description="The limit that sets the pace, if slots do not")]
    is_guess: Annotated[bool, Meta(description="Some of the types have no run times yet")]
    is_lower_bound: Annotated[bool, Meta(description="More jobs are due than it has counted")]


class IfState(Strict, kw_only=True):
    if_state: Annotated[
        ExpectedState | None,
        Meta(description="Refuse unless it is in this state. A job held after a loss is `unknown`."),
    ] = None


class IfAtCall(IfState, kw_only=True):
    if_calls: Annotated[
        int | None,
        Meta(description="Refuse unless the flow has made so many calls, and so is in the same wait"),
    ] = None


class RetryQuery(IfState, kw_only=True):
    from_step: Annotated[
        Text | None, Meta(description="A flow forgets this call and all after it, even if it has completed")
    ] = None


class IfUnchanged(IfState, kw_only=True):
    if_priority: Annotated[int | None, Meta(description="Refuse unless the job has this priority")] = None
    if_args: Annotated[
        int | None, Meta(description="Refuse new `args` unless it has this `args_checksum`")
    ] = None


class NoteBody(Strict, kw_only=True):
    note: Note | None = None


class CancelBody(NoteBody, kw_only=True):
    notify: Annotated[
        list[Text],
        Meta(
            max_length=MOST_RECIPIENTS,
            description="Who gets mail: admins, starter, content_owner, or addresses (not from a user)",
        ),
    ] = []

    def __post_init__(self) -> None:
        for each in self.notify:
            if not (each in RECIPIENT_ROLES or is_address(each)):
                raise Invalid(
                    f"notify: unknown recipient {quoted(each)}: give {', '.join(RECIPIENT_ROLES)},"
                    ' or an address like "ops@example.com"'
                )


class JobPatch(Strict, kw_only=True):
    priority: Priority | UnsetType = UNSET
    args: Annotated[Raw | UnsetType, Meta(description="All of its arguments, in place of the old ones")] = (
        UNSET
    )

    def __post_init__(self) -> None:
        if self.priority is not UNSET:
            self.priority = priority_number(self.priority)
        elif self.args is UNSET:
            raise Invalid("give priority, args or both")


class Progress(Struct):
    fraction: float
    message: str | None


class Cancellation(Struct):
    by: str
    at: datetime
    run_seconds: float | None
    note: str | None
    notified: Annotated[int, Meta(description="How many addresses get mail about it")] = 0
    no_address: Annotated[list[str], Meta(description="Those in `notify` for whom no address is known")] = []


class PastAttempt(Struct, kw_only=True):
    """`outcome` and `finished_at` are null while it runs."""

    number: Annotated[int, Meta(description="Counts every start of the job, from 1")]
    attempt: Annotated[
        int,
        Meta(description="Out of `attempts`. A retry by hand resets it; a snooze repeats it."),
    ]
    server: str
    started_at: datetime
    finished_at: datetime | None
    outcome: str | None
    error: str | None = None
    traceback: str | None = None


class PastAction(Struct, kw_only=True):
    """What someone did to the job, by itself or in bulk."""

    action: Annotated[str, Meta(description="Such as cancel, retry or set_priority")]
    by: str
    at: datetime
    note: str | None


class SentMail(Struct, kw_only=True):
    """One mail that tells of the job. Only admins are given more than its `state`."""

    state: Literal["waiting", "sent", "failed"]
    job: Annotated[int | None, Meta(description="The `send_mail` job")] = None
    to: str | None = None
    error: str | None = None


class JobSummary(Struct, kw_only=True):
    """A job without its arguments, result and history."""

    id: int
    uuid: UUID
    app: str
    type: str
    task: str | None
    state: State
    reason: str | None
    detail: str
    active: bool
    blocking: bool
    paused: Annotated[bool, Meta(description="It waits, and was itself paused by hand")]
    late: bool
    late_seconds: float | None
    description: str | None
    labels: dict[str, str]
    content: dict[str, str | None] | None
    parent: int | None
    priority: int
    error: str | None
    attempt: int
    attempts: int | None
    progress: Progress | None
    server: str | None
    slots: Annotated[int | None, Meta(description="Null until a job that takes one per CPU has started")]
    queue: str | None
    key: str | None
    lane_tenant: Annotated[str | None, Meta(description="Its tenant, if each has lanes of its own")]
    queue_state: int | None
    depends_on: list[int]
    waits_for: Annotated[list[int], Meta(description="Those of depends_on that are unfinished")]
    tenant: str | None
    started_by: str
    owner: str | None
    unique: str | None
    duplicate_of: int | None
    cancel: Cancellation | None
    obstacle_to_retry: Annotated[str | None, Meta(description="Why a retry would be refused right now")]
    created_at: datetime
    run_at: datetime | None
    deadline: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    queue_seconds: float | None
    run_seconds: float | None
    average_queue_seconds: float | None
    average_run_seconds: float | None
    flow: Annotated[FlowSummary | None, Meta(description="Null until it makes a durable call")] = None


class Job(JobSummary, kw_only=True):
    args: Raw
    args_checksum: int
    result: Raw
    history: Annotated[list[PastAttempt], Meta(description="Its attempts, oldest first")]
    actions: Annotated[list[PastAction], Meta(description="From the audit log, oldest first")]
    mail: list[SentMail]


class ClosedGate(Struct, kw_only=True):
    """The pause, the limit or the back-off that holds a job back."""

    kind: Literal["paused", "back_off", "rate", "concurrency", "tenant_concurrency"]
    owner: Annotated[str, Meta(description="What it belongs to: a type, a queue, a tenant or a limit")]
    name: str
    per_tenant: Annotated[bool, Meta(description="Whether the job's tenant has it to itself")]


class Explanation(Struct, kw_only=True):
    """Why a job waits. For any other job, `reason` is null and `message` says how it stands."""

    reason: str | None
    message: Annotated[str, Meta(description="The cause, and the way out")]
    ahead: Annotated[
        int | None, Meta(description="Jobs that start before it, or are before it in its lane")
    ] = None
    ahead_is_lower_bound: Annotated[
        bool, Meta(description="There may be many more, and `expected_start` is rough")
    ] = False
    blocked_by: Annotated[list[int], Meta(description="The jobs that it waits for")] = []
    expected_start: Annotated[datetime | None, Meta(description="Null if it waits for a person")] = None
    gate: ClosedGate | None = None


class WaitingJob(JobSummary, kw_only=True):
    expected_start: datetime | None = None


class LogEntry(Struct):
    attempt: int
    at: datetime
    level: str
    logger: str
    message: str


class ServerView(Struct, kw_only=True):
    name: str
    app: str
    version: str
    state: Literal["active", "draining", "lost"]
    cpus: float
    slots: int
    active_slots: Annotated[int, Meta(description="Those that jobs of the token's tenants use")]
    cpu_load: Annotated[float | None, Meta(description="Null for a token that is limited to tenants")]
    snapshot_at: datetime


class Counts(Struct, omit_defaults=True):
    running: int
    waiting: int
    waiting_is_lower_bound: Annotated[
        bool, Meta(description="Only there if more may wait than it has counted")
    ] = False


class Totals(Struct):
    failed: int
    completed: int
    canceled: int


class Overview(Struct):
    servers: list[ServerView]
    running: list[JobSummary]
    waiting: list[WaitingJob]
    counts: Counts
    last_24h: Totals
    unserved: list[JobSummary]
    outage: Annotated[str | None, Meta(description="Why no job can start, and `servers` may be old")] = None


class Period(Struct, kw_only=True):
    """The jobs that ended in it (timed out is failed), and the wait of those that started in it."""

    start: datetime
    completed: int = 0
    failed: int = 0
    canceled: int = 0
    average_queue_seconds: float | None = None


class Activity(Struct):
    """The periods are of one length, oldest first. The last one is not over."""

    period_seconds: int
    periods: list[Period]


class ActivityQuery(Strict, kw_only=True):
    app: Text | None = None
    hours: Annotated[int, Meta(ge=1, le=24)] = 24
    system: Annotated[bool, Meta(description="Also count system jobs, for an admin")] = True


class Paging(Strict, kw_only=True):
    limit: PageSize = 100
    cursor: Note | None = None


class OverviewQuery(Strict, kw_only=True):
    app: Text | None = None
    system: Annotated[bool, Meta(description="Also list system jobs, for an admin")] = False


class JobQuery(JobFilter, kw_only=True):
    limit: PageSize = 100
    cursor: Id | None = None


class EventQuery(Strict, kw_only=True):
    app: Text | None = None
    type: Annotated[Text | None, Meta(description="A job type or a task")] = None
    tenant: Text | None = None
    event: Annotated[Text | None, Meta(description="One, such as failed, or several with commas")] = None


class AuditQuery(Strict, kw_only=True):
    app: Text | None = None
    kind: Text | None = None
    name: Annotated[Text | None, Meta(description="A whole name, or a job's id")] = None
    q: Annotated[
        Text | None, Meta(description="A job's id, or part of a name, a tenant or who did it, in any case")
    ] = None
    limit: PageSize = 100
    cursor: Id | None = None
