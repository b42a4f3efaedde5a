"""The bodies of the HTTP API's figures for types and tenants, and of its error groups."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from jobyard.messages.api import PageSize
from jobyard.messages.fields import Id, Note, Strict, Text

MOST_HOURS = 30 * 24


class PastHours(Strict, kw_only=True):
    hours: Annotated[int, Meta(ge=1, le=MOST_HOURS)] = 24


class AppsQuery(PastHours, kw_only=True):
    app: Text | None = None
    system: Annotated[bool, Meta(description="Also system jobs, for an admin")] = False


class FiguresQuery(AppsQuery, kw_only=True):
    type: Text | None = None
    tenant: Text | None = None


class TenantFiguresQuery(AppsQuery, kw_only=True):
    q: Annotated[Text | None, Meta(description="Text in the name")] = None
    limit: PageSize = 25
    cursor: Note | None = None


class TypeFiguresQuery(TenantFiguresQuery, kw_only=True):
    tenant: Text | None = None


class ErrorsQuery(FiguresQuery, kw_only=True):
    limit: PageSize = 25
    cursor: Id | None = None


class ErrorQuery(PastHours, kw_only=True):
    tenant: Text | None = None


class Percentiles(Struct):
    """In seconds, to within 5%. Anything shorter than a millisecond counts as one."""

    p50: float
    p95: float


class Ended(Struct, kw_only=True):
    """What ended in a span of time. Deleting or retrying a job later changes none of it."""

    completed: int = 0
    failed: Annotated[int, Meta(description="Jobs that failed or timed out")] = 0
    retries: Annotated[int, Meta(description="Attempts that failed and left their job to try again")] = 0
    failure_rate: Annotated[float | None, Meta(description="failed / (completed + failed)")] = None
    wait: Annotated[Percentiles | None, Meta(description="Of completed jobs, from due to started")] = None
    run: Annotated[Percentiles | None, Meta(description="Of completed jobs")] = None


class EndedInPeriod(Ended, kw_only=True):
    start: datetime


class Summary(Ended, kw_only=True):
    """What ended from `since` on, and what waits and runs now."""

    since: Annotated[datetime, Meta(description="The start of the period in which the hours began")]
    completed_per_hour: float
    waiting: int
    running: int
    slots: Annotated[int, Meta(description="Those that its running jobs take")]
    slot_share: Annotated[float | None, Meta(description="Of the servers' slots. Null if there are none.")]


class TypeFigures(Summary, kw_only=True):
    app: str
    type: str


class TenantFigures(Summary, kw_only=True):
    tenant: str


class Rollout(Struct):
    """A release began to run."""

    app: str
    version: str
    at: datetime


class LimitInForce(Struct, kw_only=True):
    """A limit or a pause on a type of which the tenant has unfinished jobs."""

    app: str
    type: str
    kind: Literal[
        "paused", "concurrency", "tenant_concurrency", "rate", "tenant_rate", "lane_rate", "back_off"
    ]
    description: str
    holds: Annotated[int, Meta(description="How many of the tenant's jobs wait for it now")]


class Figures(Summary, kw_only=True):
    period_seconds: int
    periods: Annotated[list[EndedInPeriod], Meta(description="Oldest first. The last one is not over.")]
    releases: list[Rollout]
    limits: Annotated[list[LimitInForce], Meta(description="Only for a query that names a tenant")]


class TenantsFailures(Struct):
    tenant: str
    failures: Annotated[int, Meta(description="Since its first, which may be before the hours asked for")]


class ErrorGroup(Struct, kw_only=True):
    """Failed attempts of one type, with one exception, at one place in the code."""

    id: Annotated[str, Meta(description="The `error_group` of a filter on jobs")]
    app: str
    type: str
    system: bool
    exception: str
    place: str | None
    count: Annotated[int, Meta(description="Failures in the hours asked for, those retried since included")]
    trend: Annotated[list[int], Meta(description="The count in each period from `since` on")]
    since: datetime
    period_seconds: int
    first_at: datetime
    first_release: Annotated[str | None, Meta(description="Null for a failure that version 0.1.0 stored")]
    last_at: datetime
    last_release: str | None
    last_job: Annotated[int | None, Meta(description="Null, like `message`, once it has been deleted")]
    message: Annotated[str | None, Meta(description="That of the latest failure")]
    failed_jobs: Annotated[int, Meta(description="Jobs that this error ended, and that are failed now")]
    waiting_jobs: Annotated[int, Meta(description="Jobs that wait to run again after it")]
    tenant_count: int
    tenants: Annotated[list[TenantsFailures], Meta(description="Those with the most failures")]


class ErrorDetails(ErrorGroup, kw_only=True):
    traceback: Annotated[str | None, Meta(description="That of the latest failure")]
    releases: list[Rollout]


class Endings(Struct):
    ended: Annotated[
        int, Meta(description="How often a job ended so. Nothing that happens later changes it.")
    ]
    listed: Annotated[
        int | None,
        Meta(description="Those not retried or deleted since. Null for more than 20,000 completed jobs."),
    ]


class DayTotals(Struct):
    """The past 24 hours, to the minute. `GET /jobs` with `since` as its `after` gives the `listed` jobs."""

    since: datetime
    completed: Endings
    failed: Annotated[Endings, Meta(description="Timed out is failed")]
    canceled: Endings
