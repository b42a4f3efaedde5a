"""What a subscriber asks for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from jobyard.errors import Invalid
from jobyard.messages.events import EVENT_NAMES, event_subject
from jobyard.names import check_name, quoted, unknown_choice

Start = Literal["oldest", "now"]

WIDEST_WINDOW = 1000


@dataclass(frozen=True)
class Filter:
    app: str | None
    type: str | None
    events: frozenset[str] | None

    @classmethod
    def checked(cls, app: str | None, type: str | None, events: Iterable[str] | None) -> "Filter":
        return cls(
            None if app is None else check_name("app", app),
            None if type is None else check_name("type", type),
            None
            if events is None
            else _checked_events([events] if isinstance(events, str) else list(events)),
        )

    @property
    def subject(self) -> str:
        """The narrowest one subject that covers the filter: NATS 2.9 ignores a list of them."""
        event = next(iter(self.events)) if self.events and len(self.events) == 1 else "*"
        return event_subject(self.app or "*", "*", self.type or "*", event)

    def admits(self, subject: str) -> bool:
        app, kind, name, event = subject.split(".")[2:]
        return (
            self.app in (None, app)
            and (self.type is None or (self.type == name and kind in ("job", "task")))
            and (self.events is None or event in self.events)
        )


@dataclass(frozen=True)
class Terms:
    name: str
    filter: Filter
    start: Start
    window: int

    def __post_init__(self) -> None:
        check_name("subscriber", self.name)
        if self.start not in get_args(Start):
            raise Invalid(f'start {quoted(self.start)} is not valid: use "oldest" or "now"')
        if type(self.window) is not int or not 1 <= self.window <= WIDEST_WINDOW:
            raise Invalid(
                f"window {self.window!r} is not valid: use a whole number from 1 to {WIDEST_WINDOW}"
            )


def _checked_events(events: list[str]) -> frozenset[str]:
    if not events:
        raise Invalid("events is empty, so nothing would ever come: name some, or leave it out to get all")
    for event in events:
        if event not in EVENT_NAMES:
            raise Invalid(unknown_choice("event", str(event), EVENT_NAMES))
    return frozenset(events)
