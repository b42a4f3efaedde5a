"""What a named subscriber and the overview-api say to each other."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from jobyard.messages.events import EventName
from jobyard.messages.fields import Strict, Time, check_time
from jobyard.names import Name

HOLD_SECONDS = 5.0
"""After this long without a word from a subscriber, the events that it holds go to another of its name."""
MOST_EVENTS = 1000
WIDEST_WINDOW = 1000

Start = Literal["oldest", "now"]
Position = Annotated[int, Meta(ge=0, le=2**53)]


class Range(Strict, kw_only=True):
    """The events above the position `after`, up to and with `through`, as the log had them at `as_of`."""

    after: Position
    through: Position
    as_of: Time

    def __post_init__(self) -> None:
        check_time("as_of", self.as_of)


class Fetch(Strict, kw_only=True):
    """Acknowledges `done`, gives back whatever else the sender holds, and asks for up to `most` events."""

    reader: Annotated[Name, Meta(description="A random id for this connection")]
    sequence: Annotated[int, Meta(ge=1, le=2**53, description="Rises with each of the reader's requests")]
    joined_at: Annotated[Time | None, Meta(description="From the first answer")] = None
    type: Name | None = None
    events: Annotated[list[EventName], Meta(min_length=1, max_length=100)] | None = None
    start: Start = "oldest"
    window: Annotated[int, Meta(ge=1, le=WIDEST_WINDOW)] = 1
    done: Range | None = None
    most: Annotated[int, Meta(ge=0, le=MOST_EVENTS)] = 1
    keep: Annotated[bool, Meta(description="Go on holding the rest, and take no more")] = False

    def __post_init__(self) -> None:
        check_time("joined_at", self.joined_at)


class Fetched(Struct, kw_only=True):
    """The reader now holds the range `held`, if any. That has either `events` or `expired` ones."""

    joined_at: Time
    held: Range | None = None
    events: Annotated[list[Raw], Meta(description="CloudEvents")] = []
    expired: Annotated[int, Meta(description="How many events were deleted before they were read")] = 0
    warning: Annotated[str | None, Meta(description="Why it may get no events, for its log")] = None


class Subscriber(Struct, kw_only=True):
    """A name with its filter, as the API lists it."""

    name: str
    app: str | None
    type: str | None
    events: list[str] | None
    behind: Annotated[int, Meta(description="Events that it has not reached, in its filter or not")]
    waiting_since: Annotated[Time | None, Meta(description="When the first of those was logged")]
