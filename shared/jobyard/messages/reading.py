"""What an app's clients ask a scheduler in order to read jobs, or to choose some for a retry."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from jobyard.messages.fields import Id, Strict, Time, check_time
from jobyard.messages.jobs import JobFilter

_Number = Annotated[int, Meta(ge=0, le=2**53)]
Cursor = tuple[_Number, _Number, _Number]


class ReadJob(Strict, kw_only=True):
    id: Id


class SelectRetriable(Strict, kw_only=True):
    """Asks for the jobs that match and could be retried. For more, send the answer's `as_of` and `next`."""

    filter: JobFilter
    as_of: Time | None = None
    after: Cursor | None = None

    def __post_init__(self) -> None:
        check_time("as_of", self.as_of)


class Retriable(Struct):
    """In the order in which to retry them. A retry changes that order, so read all of them first."""

    ids: list[int]
    as_of: datetime
    next: Cursor | None
