"""What has arrived for an app, and waits for a turn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from jobyard import limits
from jobyard.messages.commands import AnyCommand
from jobyard.messages.jobs import Enqueue
from jobyard.messages.leases import Offer
from jobyard_scheduler.rules.recovery import RollCall, Undelivered

M = TypeVar("M")

MOST_JOBS = 5_000
"""What bounds each step of a turn. What does not fit goes to the next one."""


class Request(NamedTuple, Generic[M]):
    message: M
    reply_to: str
    size: int
    weight: int
    """The work that it makes for a turn, counted in jobs."""


@dataclass
class Agenda:
    offers: list[Request[Offer]] = field(default_factory=list)
    enqueues: list[Request[Enqueue]] = field(default_factory=list)
    commands: list[Request[AnyCommand]] = field(default_factory=list)
    undelivered: list[Undelivered] = field(default_factory=list)
    roll_call: RollCall | None = None

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def reply_subjects(self) -> list[str]:
        return [
            request.reply_to
            for requests in (self.offers, self.enqueues, self.commands)
            for request in requests
        ]

    def take(self) -> "Agenda":
        """Removes and returns as much as one turn should do."""
        # A server's later offer repeats all that its earlier ones say, so only the latest is kept.
        latest: dict[str, Request[Offer]] = {}
        for request in self.offers:
            other = latest.setdefault(request.message.server.id, request)
            if other.message.sequence < request.message.sequence:
                latest[request.message.server.id] = request
        self.offers = list(latest.values())
        taken = Agenda(
            _take(self.offers), _take(self.enqueues), _take(self.commands), self.undelivered, self.roll_call
        )
        self.undelivered, self.roll_call = [], None
        return taken

    def put_back(self, deferred: "Agenda") -> None:
        self.enqueues[:0] = deferred.enqueues
        # At the back, or a few that wait would fill every turn.
        self.commands += deferred.commands

    def singly(self) -> Iterator["Agenda"]:
        yield from (Agenda(offers=[offer]) for offer in self.offers)
        yield from (Agenda(enqueues=[enqueue]) for enqueue in self.enqueues)
        yield from (Agenda(commands=[command]) for command in self.commands)
        if rest := Agenda(undelivered=self.undelivered, roll_call=self.roll_call):
            yield rest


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
