"""How the children of a `run_all` have ended."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from jobyard.errors import JobyardError
from jobyard.flows.replay import Replay
from jobyard.messages.codec import decode
from jobyard.messages.fields import State
from jobyard.messages.flows import Answer, ReadChildren, Stored, StoredCall, StoredChild

R_co = TypeVar("R_co", covariant=True)


@dataclass(frozen=True)
class ChildOutcome(Generic[R_co]):
    id: int
    state: State
    result: R_co | None
    """None unless it has completed."""
    error: str | None


class Outcomes(Generic[R_co]):
    """`for` and `async for` give each child's outcome, in the order given, reading a page at a time."""

    def __init__(self, replay: Replay, call: StoredCall) -> None:
        self._replay, self._call = replay, call
        self.counts = dict(call.counts)
        """How many have ended in each state."""
        self.completed = self.counts.get("completed", 0)
        self.failed = len(self) - self.completed
        """How many have ended in any other way."""

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __repr__(self) -> str:
        return f"<outcomes of {len(self):,} children: {self.completed:,} completed>"

    async def __aiter__(self) -> AsyncIterator[ChildOutcome[R_co]]:
        count = 0
        while count < len(self):
            for outcome in self._of(await self._replay.host.ask(self._from(count))):
                count += 1
                yield outcome

    def __iter__(self) -> Iterator[ChildOutcome[R_co]]:
        if not self._replay.host.may_block:
            self._replay.fail("`for` over outcomes in a coroutine would freeze its executor: use `async for`")
        count = 0
        while count < len(self):
            for outcome in self._of(self._replay.host.ask_sync(self._from(count))):
                count += 1
                yield outcome

    def _from(self, first: int) -> ReadChildren:
        return ReadChildren(job_id=self._replay.host.lease.job_id, position=self._call.position, first=first)

    def _of(self, page: Answer | Stored) -> Iterator[ChildOutcome[R_co]]:
        assert isinstance(page, Stored) and page.children
        for child in page.children:
            result = self._result_of(child) if child.state == "completed" else None
            yield ChildOutcome(child.id, child.state, result, child.error)

    def _result_of(self, child: StoredChild) -> Any:
        """The result is plain JSON if the code no longer has the child's type."""
        if not (job_type := self._replay.types.get(child.type)):
            return decode(child.result, object)
        try:
            return job_type.signature.decode_result(child.result)
        except JobyardError as error:
            self._replay.misfit(self._call, error)
            raise
