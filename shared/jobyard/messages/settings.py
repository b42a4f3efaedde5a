"""The settings of each kind of definition, with Jobyard's own defaults and the allowed ranges."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.mail_addresses import MOST_RECIPIENTS, check_address, distinct
from jobyard.messages.fields import Attempts, Count, Note, Priority, RateLimit, Text, priority_number
from jobyard.messages.leases import MOST_SLOTS
from jobyard.names import Name, is_name
from jobyard.rates import parse_rate

OnLost = Literal["retry", "fail", "hold"]
Events = Literal["all", "outcomes", "failures"]
TaskGroup = Literal["scheduled", "maintenance"]

SYSTEM = "system"
"""The app of Jobyard's own tasks."""

MOST_LIMITS = 8
"""Of one type. With more, a job's keys for them might not fit into an index."""


def _span(text: str) -> Duration:
    """A default, given by a factory because msgspec cannot write a `Duration` into a schema."""
    span = Duration.parse(text)
    return field(default_factory=lambda: span)


class Settings(Struct, forbid_unknown_fields=True, kw_only=True):
    """The values in force for one definition."""


class AppSettings(Settings, kw_only=True):
    cycle: Duration = _span("1s")
    fair: bool = True
    allow_run_now: bool = True
    notify: Annotated[
        list[Text] | Note, Meta(description="Mail addresses, as a list or with commas between them")
    ] = []
    tenant_max_waiting: Count | None = None

    def __post_init__(self) -> None:
        if not Duration(milliseconds=50) <= self.cycle <= Duration(hours=1):
            raise Invalid('cycle: give a duration from "50ms" to "1h", like "1s"')
        given = self.notify.replace(",", " ").split() if isinstance(self.notify, str) else self.notify
        self.notify = distinct([check_address("notify", each) for each in given])
        if len(self.notify) > MOST_RECIPIENTS:
            raise Invalid(f"notify: give at most {MOST_RECIPIENTS} addresses")


class SystemSettings(AppSettings, kw_only=True):
    audit_retention: Duration = _span("365 days")
    event_retention: Duration = _span("7 days")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.event_retention < Duration(seconds=1):
            raise Invalid('event_retention: give a duration of 1 s or more, like "7 days"')


class RunSettings(Settings, kw_only=True):
    """What a task can set for its runs, as a type does for its jobs."""

    priority: Priority = 50
    attempts: Attempts = 10
    backoff: Duration = _span("5s")
    max_backoff: Duration = _span("1h")
    timeout: Duration | None = None
    retention: Duration = _span("30 days")
    on_lost: OnLost = "retry"
    cancelable: bool = True
    system: bool = False
    slots: Annotated[int, Meta(ge=0, le=MOST_SLOTS)] | Literal["auto"] = 1
    max_slots: Annotated[int, Meta(ge=1, le=MOST_SLOTS)] | None = None
    queue: Name | None = None

    def __post_init__(self) -> None:
        self.priority = priority_number(self.priority)


class TypeSettings(RunSettings, kw_only=True):
    key_field: Text | None = None
    concurrency: Count | None = None
    tenant_concurrency: Count | None = None
    limit: Annotated[
        list[Name] | Note | None,
        Meta(description="A shared limit's name, or several, as a list or with commas"),
    ] = None
    events: Events = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limit:
            given = self.limit.replace(",", " ").split() if isinstance(self.limit, str) else self.limit
            names = list(dict.fromkeys(given))
            if len(names) > MOST_LIMITS or not all(map(is_name, names)):
                raise Invalid(f"limit: give {ALLOWED['limit']}")
            self.limit = names[0] if len(names) == 1 else names

    @property
    def limits(self) -> list[str]:
        return [self.limit] if self.limit and isinstance(self.limit, str) else list(self.limit or ())


class QueueSettings(Settings, kw_only=True):
    block_on_failure: bool = False
    block_on_timeout: Annotated[bool | None, Meta(description="By default, as block_on_failure")] = None
    rate_limit: RateLimit | None = None
    per_tenant: bool = False

    def __post_init__(self) -> None:
        if self.block_on_timeout is None:
            self.block_on_timeout = self.block_on_failure


class LimitSettings(Settings, kw_only=True):
    rate: Text | None = None
    concurrency: Count | None = None
    per_tenant: bool = False
    key_field: Text | None = None

    def __post_init__(self) -> None:
        if self.rate:
            parse_rate(self.rate)


class TaskSettings(RunSettings, kw_only=True):
    """Some defaults depend on the task: see `jobyard.layers`."""

    title: Text | None = None
    description: Note | None = None
    group: TaskGroup = "scheduled"
    enabled: bool = True
    every: Duration | None = None
    cron: Text | None = None
    timezone: Text = "UTC"
    after: Name | None = None
    run_timeout: Duration = _span("1h")
    auto_pause: bool = False
    failure_threshold: Annotated[int | float, Meta(description="A percentage")] = 50
    min_runs: Annotated[int, Meta(ge=2, le=1_000_000)] = 3
    error_window: Duration = _span("4h")
    error_pause: Duration = _span("15m")
    suspend_after: Annotated[int, Meta(ge=0, le=1_000_000)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.every is not None and self.cron:
            raise Invalid('every: give it or cron, not both, as in every "15m" or cron "0 9 * * *"')
        if not 0 < self.failure_threshold <= 100:
            raise Invalid(f"failure_threshold: give {ALLOWED['failure_threshold']}")
        for name in ("error_window", "error_pause"):
            if getattr(self, name) < Duration(milliseconds=500):
                raise Invalid(f'{name}: give a duration of 0.5 s or more, like "00:15:00"')
        if self.cron or self.timezone != "UTC":
            # Handlers' processes load this module, and most apps have no use for the zone files.
            from jobyard.cron import Cron

            Cron(self.cron or "@daily", self.timezone)


Kind = Literal["app", "type", "task", "queue", "limit"]
_CLASSES: dict[Kind, type[Settings]] = {
    "type": TypeSettings,
    "task": TaskSettings,
    "queue": QueueSettings,
    "limit": LimitSettings,
}

TERMS: dict[Kind, tuple[str, ...]] = {
    "app": ("tenant_max_waiting",),
    "type": ("tenant_concurrency",),
    "limit": ("rate", "concurrency"),
}
"""The settings that can be overridden for one tenant."""

ALLOWED = {
    "priority": '0 to 100, or "high", "medium" or "low", like 50',
    "attempts": "a whole number from 1 to 1000000, like 10",
    "on_lost": '"retry", "fail" or "hold"',
    "events": '"all", "outcomes" or "failures"',
    "slots": 'a whole number up to 10000, like 2, or 0 for a poller, or "auto"',
    "max_slots": "a whole number from 1 to 10000, like 4",
    "concurrency": "a whole number, like 10",
    "tenant_concurrency": "a whole number, like 2",
    "tenant_max_waiting": "a whole number of jobs, like 10000",
    "limit": f'the name of a shared limit, or a list of up to {MOST_LIMITS}, like ["crm", "database"]',
    "rate_limit": "a whole number of starts an hour, like 3600",
    "rate": 'a number of starts in a period, like "100/1m"',
    "group": '"scheduled" or "maintenance"',
    "failure_threshold": "a percentage above 0 and at most 100, like 50",
    "min_runs": "a whole number from 2 to 1000000, like 3",
    "suspend_after": "a whole number up to 1000000, like 5, or 0 for never",
    "cron": 'five fields, like "0 9 * * MON-FRI"',
    "timezone": 'an IANA zone, like "Europe/Berlin"',
    "notify": 'a list of mail addresses, like ["ops@example.com"]',
}
"""What to tell someone who gave a wrong value, where the type alone does not say it."""


def settings_class(app: str, kind: Kind) -> type[Settings]:
    if kind == "app":
        return SystemSettings if app == SYSTEM else AppSettings
    return _CLASSES[kind]
