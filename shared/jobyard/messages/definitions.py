"""The HTTP API's bodies for definitions, their settings, tasks and lanes."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, defstruct, field

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.messages.api import PageSize, Paging
from jobyard.messages.changes import Pause
from jobyard.messages.fields import Id, Label, Note, RateLimit, Strict, Text, Time
from jobyard.messages.jobs import Content
from jobyard.messages.settings import (
    ALLOWED,
    LimitSettings,
    QueueSettings,
    Settings,
    SystemSettings,
    TaskGroup,
    TaskSettings,
    TypeSettings,
)
from jobyard.names import Name

Values = dict[str, Any]
LaneStatus = Literal["empty", "waiting", "running", "paused", "error", "unknown"]
TaskStatus = Literal["active", "disabled", "paused", "suspended", "retired", "invalid"]


class Definition(Struct, kw_only=True):
    """What the code gives, what admins have changed, and the settings in force. `revision` is its ETag."""

    app: str
    name: str
    revision: int
    defaults: Values
    overrides: Values
    settings: Values
    warnings: list[str]


class Pausable(Definition, kw_only=True):
    paused: bool
    pause: Pause | None


class QueueView(Pausable, kw_only=True):
    pending: Annotated[Values, Meta(description="Settings that take effect when the queue is next empty")]


class TypeView(Pausable, kw_only=True):
    args_schema: Values | None
    alias_of: Annotated[str | None, Meta(description="For an old name of a type, its current one")] = None


class TaskView(Definition, kw_only=True):
    state: TaskStatus
    title: str
    description: str | None
    group: str
    type: str
    args: Raw
    tenant: str | None
    content: Content | None
    creator: Annotated[str | None, Meta(description="Null for a task from code")]
    schedule: Annotated[str, Meta(description="In words, with its zone")]
    priority: int
    run: Annotated[int | None, Meta(description="Its unfinished run")]
    next_run_at: datetime | None
    last_success_at: datetime | None
    paused_until: datetime | None
    average_queue_seconds: float | None
    average_run_seconds: float | None


def _patch_of(name: str, kind: type[Settings]) -> type[Strict]:
    """Any of the fields, each of which may be null. The settings-service checks the values."""
    fields = [
        (each, Annotated[Any, Meta(description=ALLOWED.get(each))], UNSET) for each in kind.__struct_fields__
    ]
    return defstruct(name, fields, bases=(Strict,), kw_only=True, module=__name__)  # type: ignore[return-value]


if TYPE_CHECKING:
    AppPatch = Strict
    TypePatch = Strict
    TaskPatch = Strict
    QueuePatch = Strict
    LimitPatch = Strict
else:
    AppPatch = _patch_of("AppPatch", SystemSettings)
    TypePatch = _patch_of("TypePatch", TypeSettings)
    TaskPatch = _patch_of("TaskPatch", TaskSettings)
    QueuePatch = _patch_of("QueuePatch", QueueSettings)
    LimitPatch = _patch_of("LimitPatch", LimitSettings)


class TaskChange(TaskPatch, kw_only=True):
    type: Name | UnsetType = UNSET
    args: Raw | UnsetType = UNSET
    tenant: Text | UnsetType | None = UNSET
    content: Content | UnsetType | None = UNSET


class NewTask(TaskChange, kw_only=True):
    name: Name
    type: Name


class TasksQuery(Paging, kw_only=True):
    app: Text | None = None
    group: TaskGroup | None = None
    state: Annotated[list[TaskStatus], Meta(description="One, or several with commas")] = []
    q: Annotated[Text | None, Meta(description="Text in the name, title or tenant")] = None


class NewQueue(QueuePatch, kw_only=True):
    name: Name


class PauseBody(Strict, kw_only=True):
    """Without `for`, until it is resumed."""

    span: Duration | None = field(default=None, name="for")
    note: Note | None = None

    def __post_init__(self) -> None:
        if self.span is not None and not self.span:
            raise Invalid('for: give a duration above 0, like "30m", or none to pause until it is resumed')


class Lane(Struct):
    """`key` is null for the lane of the jobs that have none. `rate_limit` is the one in force."""

    tenant: Annotated[str | None, Meta(description="Null if tenants share the lane, or its jobs have none")]
    key: str | None
    status: LaneStatus
    length: int
    first_job: int | None
    rate_limit: int | None
    own_rate_limit: Annotated[int | None, Meta(description="Null if it has the queue's")] = None
    revision: Annotated[int, Meta(description="For If-Match")] = 0


_LanesTenant = Annotated[Text | None, Meta(description="For a queue that has `per_tenant`")]


class LanesQuery(Paging, kw_only=True):
    status: LaneStatus | None = None
    tenant: _LanesTenant = None
    key: Label | None = None


class LaneQuery(Strict, kw_only=True):
    tenant: _LanesTenant = None
    key: Label = ""


class LaneJobsQuery(LaneQuery, kw_only=True):
    limit: PageSize = 100
    cursor: Id | None = None


class LanePatch(Strict, kw_only=True):
    rate_limit: RateLimit | Literal[""] | None


class TenantOverrides(Strict, kw_only=True):
    """One tenant's own terms."""

    settings: Values = {}
    types: dict[str, Values] = {}
    limits: dict[str, Values] = {}


class Overrides(Strict, kw_only=True, omit_defaults=False):
    """All of an app's overrides: its own under `settings`, and the others by name."""

    app: Name | None = None
    settings: Values = {}
    types: dict[str, Values] = {}
    tasks: dict[str, Values] = {}
    queues: dict[str, Values] = {}
    limits: dict[str, Values] = {}
    tenants: dict[Text, TenantOverrides] = {}


SECTIONS: dict[str, Any] = {"types": "type", "tasks": "task", "queues": "queue", "limits": "limit"}
"""The kind of definition that each part of `Overrides`, and each collection in a path, holds."""


class DryRun(Strict, kw_only=True):
    dry_run: bool = False


class PreviewQuery(Strict, kw_only=True):
    cron: Text
    timezone: Text = "UTC"
    after: Time | None = None
    count: Annotated[int, Meta(ge=1, le=1000)] = 5


class Preview(Struct):
    times: list[datetime]
    schedule: str


class AuditRecord(Struct, kw_only=True):
    id: int
    at: datetime
    by: str
    action: str
    app: str | None
    kind: str
    name: str
    tenant: str | None = None
    before: Any
    after: Any
