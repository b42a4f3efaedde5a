"""The phases of a job. Each has only the facts that belong to it, and says which state users see."""

from datetime import datetime
from typing import ClassVar, Literal, final

from msgspec import Raw, Struct

from jobyard.messages.fields import State

Ending = Literal["completed", "failed", "timed_out", "canceled", "skipped"]
StopReason = Literal["canceled", "deadline", "run_timeout"]


class Lease(Struct, frozen=True, gc=False):
    """One server's right to run a job, and to say how that ended."""

    token: int
    server_id: str
    offer: int
    due_at: datetime | None
    """Since when the job had been due."""
    slots: int | None = None
    """How many it takes on that server, where the job's `slots` is not 1."""
    earlier: tuple[int, datetime | None, str | None] | None = None
    """The job's `attempt`, `started_at` and `server` before this, which it gets back if this never begins."""


@final
class Held(Struct, frozen=True, gc=False):
    """It waits for something other than time: its lane, its dependencies, or a person."""

    reason: str
    state: ClassVar[State] = "waiting"
    lease: ClassVar[None] = None


@final
class Ready(Struct, frozen=True, gc=False):
    """It may start from `due_at` on. `reason` says why that was in the future, if it was."""

    due_at: datetime
    reason: str | None = None
    state: ClassVar[State] = "waiting"
    lease: ClassVar[None] = None


@final
class Reserved(Struct, frozen=True, gc=False):
    """A server holds it ahead of its slots. It may have begun, which that server says within a moment."""

    lease: Lease
    server: str
    ready: Ready
    """What it was, and what its row still says."""
    state: ClassVar[State] = "waiting"
    reason: ClassVar[None] = None

    @classmethod
    def of(cls, ready: "Phase", token: int, offer: int, server_id: str, server: str) -> "Reserved":
        assert type(ready) is Ready
        return cls(Lease(token, server_id, offer, ready.due_at), server, ready)


@final
class Leased(Struct, frozen=True, gc=False):
    """A server has it, and will say when it has the slots to begin."""

    lease: Lease
    stop: StopReason | None = None
    state: ClassVar[State] = "running"
    reason: ClassVar[None] = None


@final
class Running(Struct, frozen=True, gc=False):
    """`stop` says why its handler has been told to stop."""

    lease: Lease
    stop: StopReason | None = None
    state: ClassVar[State] = "running"
    reason: ClassVar[None] = None


@final
class Lost(Struct, frozen=True, gc=False):
    """Its server is gone, and nobody knows how far it got. That server's outcome would still count."""

    lease: Lease
    state: ClassVar[State] = "waiting"
    reason: ClassVar[str] = "unknown"


@final
class Finished(Struct, frozen=True, gc=False):
    state: Ending
    reason: str | None
    at: datetime
    due_at: datetime | None = None
    lease: Lease | None = None
    """Of a job that was deleted while it ran, until its handler ends."""
    duplicate_of: int | None = None
    removed: str | None = None
    """How it was taken out of the lane that it blocked: by `skip` or `delete`."""


Phase = Held | Ready | Reserved | Leased | Running | Lost | Finished
ON_A_SERVER = (Leased, Running)


class EndedAttempt(Struct, frozen=True, gc=False):
    """How an attempt ended. `outcome` is the word for that in the job's history."""

    outcome: str
    error: str | None = None
    traceback: str | None = None
    result: Raw | None = None
    more: bool = False
    """A task's run has asked for the next one at once."""
