"""The settings of apps and job types, with Jobyard's own defaults and the allowed ranges."""

from typing import Literal

from msgspec import Struct, field

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.messages.fields import Attempts, Priority, priority_number

OnLost = Literal["retry", "fail", "hold"]


def _span(text: str) -> Duration:
    """A default, given by a factory because msgspec cannot write a `Duration` into a schema."""
    span = Duration.parse(text)
    return field(default_factory=lambda: span)


class Settings(Struct, forbid_unknown_fields=True, kw_only=True):
    """The values in force for one definition."""


class AppSettings(Settings, kw_only=True):
    cycle: Duration = _span("1s")
    fair: bool = True

    def __post_init__(self) -> None:
        if not Duration(milliseconds=50) <= self.cycle <= Duration(hours=1):
            raise Invalid('cycle: must be from "50ms" to "1h"')


class TypeSettings(Settings, kw_only=True):
    priority: Priority = 50
    attempts: Attempts = 10
    backoff: Duration = _span("5s")
    max_backoff: Duration = _span("1h")
    timeout: Duration | None = None
    retention: Duration = _span("30 days")
    on_lost: OnLost = "retry"
    cancelable: bool = True
    system: bool = False

    def __post_init__(self) -> None:
        self.priority = priority_number(self.priority)


Kind = Literal["app", "type"]
SETTINGS_OF: dict[Kind, type[Settings]] = {"app": AppSettings, "type": TypeSettings}
