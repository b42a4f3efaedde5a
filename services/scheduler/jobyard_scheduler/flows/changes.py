"""The rows that a turn adds to the tables of flows, and what the owner remembers of its work on them."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Raw

from jobyard.messages.flows import Answer

ChildKey = tuple[int, int, int]
"""A flow's id, the position of a call, and a number among that call's jobs."""


class CallRow(NamedTuple):
    job_id: int
    position: int
    size: int
    started_at: datetime
    finished_at: datetime | None
    kind: str
    name: str
    value: Raw | None = None
    error_type: str | None = None
    error: str | None = None
    signals: tuple[str, ...] = ()
    until: datetime | None = None
    schema: Raw | None = None
    children: int | None = None
    counts: dict[str, int] | None = None


class NewChild(NamedTuple):
    flow_id: int
    position: int
    number: int
    size: int
    is_undo: bool
    type: str
    job: Raw


class Child(NamedTuple):
    flow_id: int
    position: int
    number: int
    job_id: int | None
    is_own: bool
    is_undo: bool
    state: str | None
    reason: str | None = None
    error: str | None = None

    @property
    def key(self) -> ChildKey:
        return self.flow_id, self.position, self.number


class NewSignal(NamedTuple):
    job_id: int
    at: datetime
    name: str
    by: str
    value: bytes
    state: str = "untaken"
    error: str | None = None


class UsedSignal(NamedTuple):
    job_id: int
    id: int
    state: str
    error: str | None


class FlowChanges:
    """What one turn changes in the tables of flows."""

    def __init__(self) -> None:
        self.changed: dict[int, None] = {}
        self.calls: dict[tuple[int, int], CallRow] = {}
        self.new_children: dict[ChildKey, NewChild] = {}
        self.children: dict[ChildKey, Child] = {}
        self.signals: defaultdict[int, list[NewSignal]] = defaultdict(list)
        self.used_signals: list[UsedSignal] = []
        self.sent_by_sql: list[Any] = []
        """The rows of the inbox that are signals."""
        self.left_for_later: set[int] = set()
        """Children that more calls share than this turn has told."""
        self.answers: defaultdict[str, list[Answer]] = defaultdict(list)
        """The answers to durable calls, by the id of the server that made them."""


@dataclass
class FlowWork:
    """What an app's owner has yet to do for flows. The first two sets are kept in the table `unsettled`."""

    to_advance: set[int] = field(default_factory=set)
    """Flows with children to start or to stop, or with an undo job to start."""
    moved_children: set[int] = field(default_factory=set)
    """Children whose flows have yet to hear of their new state."""
    finders: dict[str, bool] = field(default_factory=dict)
    """The servers that have found flows to be `changed`, and whether each is still there."""
    reviewed_revision: int = -1
    review_after: int | None = None
    """While it goes through the flows that are held as `changed`: the last that it has looked at."""
