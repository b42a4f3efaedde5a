"""The kinds of field that several messages share, with their allowed ranges."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct

from jobyard import limits
from jobyard.errors import Invalid

# PostgreSQL's text cannot hold NUL.
_NO_NUL = Meta(pattern=r"^[^\u0000]*$")

Text = Annotated[str, Meta(min_length=1, max_length=limits.TEXT_CHARS), _NO_NUL]
Label = Annotated[str, Meta(max_length=limits.TEXT_CHARS), _NO_NUL]
Note = Annotated[str, Meta(max_length=limits.NOTE_CHARS), _NO_NUL]
# It must be able to stand in a URL's path.
SignalName = Annotated[str, Meta(max_length=limits.TEXT_CHARS, pattern=r"^[^./{}\u0000][^/{}\u0000]*$")]
Identity = Annotated[
    str,
    Meta(
        pattern=r"^[a-z]+:[^\u0000]+$",
        max_length=limits.TEXT_CHARS + 16,
        description="Route and name, as in http:billing, so that a token is never taken for an app",
    ),
]
Id = Annotated[int, Meta(ge=1, le=2**53)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Attempts = Annotated[int, Meta(ge=1, le=limits.ATTEMPTS)]
RateLimit = Annotated[int, Meta(ge=0, le=1_000_000_000, description="Starts an hour in each lane")]
Time = Annotated[datetime, Meta(extra_json_schema={"format": "date-time"})]

PriorityLike = int | Literal["high", "medium", "low"]
Priority = Annotated[
    int | str, Meta(description="0 to 100, lower first; or high (25), medium (50), low (75)")
]
PRIORITIES = 'give a whole number from 0 to 100, or "high", "medium" or "low"'
_NAMED_PRIORITIES = {"high": 25, "medium": 50, "low": 75}

State = Literal["waiting", "running", "completed", "failed", "timed_out", "canceled", "skipped"]
UNFINISHED: tuple[State, ...] = ("waiting", "running")


class Strict(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A message that refuses fields which it does not know."""


def name_in(identity: str) -> str:
    return identity.partition(":")[2]


def priority_number(priority: int | str) -> int:
    number = _NAMED_PRIORITIES.get(priority) if isinstance(priority, str) else priority
    if number is None or not 0 <= number <= 100:
        raise Invalid(f"priority: {PRIORITIES}")
    return number


def check_time(field: str, time: datetime | None) -> None:
    if time is None:
        return
    # No zone is 16 hours from UTC, and PostgreSQL reads none that is.
    if (offset := time.utcoffset()) is None or abs(offset) >= timedelta(hours=16):
        raise Invalid(f'{field}: a time needs a zone, as in "2030-01-31T09:00:00+01:00"')
    if not datetime(1970, 1, 1, tzinfo=UTC) <= time < datetime(9000, 1, 1, tzinfo=UTC):
        raise Invalid(f"{field}: the year must be from 1970 to 8999")
