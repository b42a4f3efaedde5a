"""What has arrived for an app, and waits for a turn."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from jobyard import limits
from jobyard.messages.commands import AnyCommand
from jobyard.messages.jobs import Enqueue
from jobyard.messages.leases import Offer

M = TypeVar("M")

MOST_JOBS = 5_000
"""What bounds each step of a turn. What does not fit goes to the next one."""

OUTCOMES_FOR_A_HEAD_START = 300

StoredWork = tuple[Literal["inbox", "task", "flow"], int]
"""Work that a turn finds by itself: an entry of the inbox, or a task or flow that needs a look."""


class Request(NamedTuple, Generic[M]):
    message: M
    reply_to: str
    size: int = 0
    weight: int = 0
    """The work that it makes for a turn, counted in jobs."""
    has_had_a_head_start: bool = False


class RollCall(NamedTuple):
    """How the servers stood at one moment."""

    at: datetime
    lease: timedelta
    states: dict[str, str]
    """`active` or `draining`; `lost` if silent; `crashed` or `stopped` if its process has ended."""
    has_heard_a_lease: bool
    """The scheduler has listened for a whole lease, so a server that is not in `states` is lost too."""

    def gone_before(self, server_id: str) -> datetime | None:
        """What the server got before this time is lost. A silent one may just have come back for more."""
        state = self.states.get(server_id, "lost" if self.has_heard_a_lease else "active")
        return {"lost": self.at - self.lease, "crashed": self.at, "stopped": self.at}.get(state)


class Undelivered(NamedTuple):
    """NATS had nobody to give the leases of this offer to."""

    server_id: str
    offer: int


@dataclass
class Pending:
    offers: list[Request[Offer]] = field(default_factory=list)
    enqueues: list[Request[Enqueue]] = field(default_factory=list)
    commands: list[Request[AnyCommand]] = field(default_factory=list)
    undelivered: list[Undelivered] = field(default_factory=list)
    roll_call: RollCall | None = None
    head_start: Offer | None = None
    """The next turn's offer. This one stores its completions, and commits while that one chooses its jobs."""
    only: frozenset[StoredWork] | None = None
    """While the cause of a fault is being looked for: all the stored work that the turn may do."""
    broken: StoredWork | None = None
    """The cause, once it is found. The turn sets it aside."""
    stored_work: list[StoredWork] = field(default_factory=list)
    """All that the turn has begun."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def requests(self) -> list[Request[Any]]:
        return [*self.offers, *self.enqueues, *self.commands]

    def take(self) -> "Pending":
        """Removes and returns as much as one turn should do."""
        # A server's later offer repeats all that its earlier ones say, so only the latest is kept.
        latest: dict[str, Request[Offer]] = {}
        for request in self.offers:
            other = latest.setdefault(request.message.server.id, request)
            if other.message.sequence < request.message.sequence:
                latest[request.message.server.id] = request
        self.offers = list(latest.values())
        head_start = self._head_start()
        offers = [] if head_start else _take(self.offers)
        enqueues, commands = _take(self.enqueues), _take(self.commands)
        taken = Pending(offers, enqueues, commands, self.undelivered, self.roll_call, head_start)
        self.undelivered, self.roll_call = [], None
        return taken

    def _head_start(self) -> Offer | None:
        """The offer of a lone busy server, if two turns are to share it. Otherwise they could not overlap.

        One with reports is never shared, because those must be stored before its outcomes.
        """
        if len(self.offers) != 1 or (request := self.offers[0]).has_had_a_head_start:
            return None
        if request.message.reports or len(request.message.outcomes) < OUTCOMES_FOR_A_HEAD_START:
            return None
        self.offers = [request._replace(has_had_a_head_start=True)]
        return request.message

    def put_back(self, deferred: "Pending") -> None:
        self.offers[:0], self.enqueues[:0] = deferred.offers, deferred.enqueues
        # At the back, or a few that wait would fill every turn.
        self.commands += deferred.commands
        self.undelivered += deferred.undelivered

    def leave_out(self, deferred: "Pending") -> None:
        if gone := set(map(id, deferred.requests)):
            self.enqueues = [each for each in self.enqueues if id(each) not in gone]
            self.commands = [each for each in self.commands if id(each) not in gone]

    def part(self, work: list[Any]) -> "Pending":
        """A copy with only the requests and the stored work that are in the list."""
        chosen = set(map(id, work))
        kinds: list[list[Request[Any]]] = [self.offers, self.enqueues, self.commands]
        offers, enqueues, commands = ([each for each in kind if id(each) in chosen] for kind in kinds)
        stored = frozenset(each for each in work if not isinstance(each, Request))
        return Pending(offers, enqueues, commands, only=stored)


def _take(requests: list[Request[M]]) -> list[Request[M]]:
    """Removes and returns the first few."""
    count = size = weight = 0
    while count < len(requests) and size < limits.BATCH_BYTES and weight < MOST_JOBS:
        size += requests[count].size
        weight += requests[count].weight
        count += 1
    taken = requests[:count]
    del requests[:count]
    return taken
