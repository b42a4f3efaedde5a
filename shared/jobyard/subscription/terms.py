"""What a subscriber asks for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast, get_args

from jobyard.errors import Invalid
from jobyard.messages.events import EVENT_NAMES, EventName
from jobyard.messages.subscribers import WIDEST_WINDOW, Start
from jobyard.names import check_name, quoted, unknown_choice


@dataclass(frozen=True)
class Filter:
    app: str | None
    type: str | None
    events: tuple[EventName, ...] | None

    @classmethod
    def checked(cls, app: str | None, type: str | None, events: Iterable[str] | None) -> "Filter":
        return cls(
            None if app is None else check_name("app", app),
            None if type is None else check_name("type", type),
            None
            if events is None
            else _checked_events([events] if isinstance(events, str) else list(events)),
        )

    def admits(self, kind: str, name: str, event: str) -> bool:
        """Whether an event matches. The caller has already checked its app."""
        is_of_type = self.type is None or (self.type == name and kind in ("job", "task"))
        return is_of_type and (self.events is None or event in self.events)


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


def _checked_events(events: list[str]) -> tuple[EventName, ...]:
    if not events:
        raise Invalid("events is empty, so nothing would ever come: name some, or leave it out to get all")
    for event in events:
        if event not in EVENT_NAMES:
            raise Invalid(unknown_choice("event", str(event), EVENT_NAMES))
    return tuple(sorted(set(cast(list[EventName], events))))
