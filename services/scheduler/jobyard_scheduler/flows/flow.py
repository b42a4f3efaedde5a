"""What a job knows of its flow. The tables `calls` and `children` have the rest."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Wait = Literal["sleep", "signal", "children"]


class Children(Struct, frozen=True, omit_defaults=True):
    """The jobs of one call. Turns go through them in order: to start them, and to stop them."""

    position: int
    total: int
    next: int = 0
    """The number of the first that they have yet to come to."""
    counts: dict[str, int] = {}
    """How many are `open`, and how many have ended in each state. The others have not been started."""
    is_stopping: bool = False

    @property
    def are_over(self) -> bool:
        return not self.counts.get("open") and (self.is_stopping or self.next == self.total)

    def again(self) -> "Children":
        """Starts over from the first child, so that each one which has not completed runs again."""
        if self.counts.get("completed", 0) == self.total:
            return self
        return replace(self, next=0, is_stopping=False)


class Changed(Struct, frozen=True):
    """A server has found that the stored calls at these positions do not fit its code."""

    release: str
    server_id: str
    calls: list[int]


class Flow(Struct, frozen=True, omit_defaults=True):
    calls: int = 0
    size: int = 0
    """How many calls have finished or wait for children, and their bytes. A step leaves these unwritten."""
    release: str | None = None
    """The release that made its last call."""
    restarts: int = 0

    # About its last call.
    wait: Wait | None = None
    until: datetime | None = None
    signals: list[str] = []
    """The names of the signals that it is waiting for. That call is at the position `calls`."""
    children: Children | None = None

    # About its stretches of running.
    resumes: bool = False
    """The last one ended with a wait, so the next is no new start under a rate limit."""
    ran_seconds: float = 0

    changed: Changed | None = None
    passed_over: list[int] = []
    """The stored calls that an operator has let it go on without."""

    undo: int = 0
    """How many undo jobs have yet to start."""
    has_begun_undo: bool = False
    undo_failed: list[int] = []
    winds_down: bool = False
    """It has ended, and its children have yet to stop or its undo jobs to run."""

    @property
    def has_children(self) -> bool:
        return self.children is not None and not self.children.are_over

    @property
    def is_undone(self) -> bool:
        return self.has_begun_undo and not (self.winds_down or self.undo_failed)

    def ended(self, state: str) -> "Flow":
        children = self.children
        if children and not children.are_over:
            children = replace(children, next=0, is_stopping=True)
        return replace(self, children=children, changed=None).winding_down(state)

    def winding_down(self, state: str) -> "Flow":
        return replace(self, winds_down=self.has_children or bool(self.undo and state != "completed"))

    def retried(self) -> "Flow":
        """It goes on from its last call, or from the start if its undo has begun."""
        if self.has_begun_undo:
            return Flow(restarts=self.restarts + 1)
        flow = replace(self, resumes=False, ran_seconds=0)
        if self.children:
            flow = replace(flow, children=self.children.again())
            return replace(flow, wait="children" if flow.has_children else None)
        # A wait for a signal begins anew, with its whole timeout.
        return replace(flow, wait=None, until=None, signals=[]) if self.signals else flow
