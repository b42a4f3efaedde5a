"""One attempt's way through its flow: the calls that are stored, and how far the handler has come."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Coroutine, Iterator, MutableMapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol, TypeVar

from jobyard import limits
from jobyard.conversion import Codecs
from jobyard.errors import Deadlock, Fail, Invalid, JobyardError, Snooze
from jobyard.flows.timeouts import is_under_timeout
from jobyard.flows.values import check_text
from jobyard.messages.fields import Text
from jobyard.messages.flows import Answer, AnyRead, Call, CallKind, ReadCalls, Stored, StoredCall
from jobyard.messages.leases import Lease
from jobyard.names import quoted

if TYPE_CHECKING:
    from jobyard.job_type import JobType

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)

_SWALLOWED = (
    "the handler caught the BaseException that unwinds it when its flow waits, or made a durable call while"
    " it was being unwound. Catch only Exception around durable calls, and clean up with ctx.undo"
)
_OUTSIDE_A_STEP = (
    "this handler makes durable calls, so it runs from the top after each wait, and would {} again each time."
    " Do that inside a ctx.step, or use ctx.run to wait for the job"
)
_SNOOZE_RAISED_AGAIN = (
    "the handler caught a step's Snooze, made a further call, and raised it again. That step is not rerun,"
    " so the flow would snooze for ever. Let the Snooze through at once, or use ctx.sleep and a new step"
)
_WAITS = ("sleep", "wait_for", "run", "run_all")


class Unwind(BaseException):
    """Raised through a handler to end its current run. The flow continues later, with a replay."""

    def __init__(
        self, why: Literal["wait", "changed", "test"], difference: str = "", calls: list[int] | None = None
    ) -> None:
        super().__init__(difference or "the flow waits")
        self.why, self.difference, self.calls = why, difference, calls


class FlowHost(Protocol):
    """Stores a flow's calls and reads them back. Both wait through any outage."""

    lease: Lease
    enqueued: bool
    """Whether the handler has enqueued a job, or sent a signal, before its first durable call."""

    @property
    def may_block(self) -> bool: ...

    @property
    def is_stopped(self) -> bool:
        """Whether a cancel, a timeout or a shutdown has stopped the attempt."""

    async def ask(self, request: Call | AnyRead) -> Answer | Stored: ...

    def ask_sync(self, request: Call | AnyRead) -> Answer | Stored: ...


class Replay:
    def __init__(
        self, host: FlowHost, codecs: Codecs, types: MutableMapping[str, "JobType[..., Any]"]
    ) -> None:
        self.host, self.codecs, self.types = host, codecs, types
        self.position = self.restarts = 0
        self.blocks = False
        """Whether the call under way is a `_sync` one. Then nothing that it awaits suspends it."""
        self.step: str | None = None
        """The step whose function is running."""
        self.caught: tuple[Call, BaseException] | None = None
        """The last call, if it raised. It is stored once a further call shows that the handler goes on."""
        self._final: list[BaseException] = []
        self._stored: defaultdict[tuple[str, str], deque[StoredCall]] = defaultdict(deque)
        self._unvisited: dict[int, StoredCall] = {}
        self._passed_over: set[int] = set()
        """Positions of stored calls that an operator has allowed the flow to skip."""
        self._may_misfit: set[int] = set()
        self._is_loaded, self._is_over = not host.lease.flow, False
        self._kinds: dict[str, CallKind] = {}
        self._under_way: str | None = None
        self._ending: BaseException | None = None
        """What the attempt ends with, whatever the handler does from now on."""

    @property
    def is_catching_up(self) -> bool:
        """Whether the handler is doing what an earlier attempt has done."""
        return not self._is_over and bool(self._unvisited or not self._is_loaded)

    # The rules for calls

    @contextmanager
    def calling(self, kind: CallKind, name: str, *, blocks: bool) -> Iterator[None]:
        call = f"ctx.{kind}({quoted(name)})"
        self._check_goes_on()
        if self.host.is_stopped:
            # A call in a `finally` would otherwise store the stop as an error that the handler has caught.
            self.end_with(asyncio.CancelledError())
        if self._under_way:
            self.fail(
                f"{call} was called during {self._under_way}. A flow makes one durable call at a time, and"
                " none inside a step: make them one after another, or use ctx.run_all for work side by side"
            )
        if blocks and not self.host.may_block:
            self.fail(f"ctx.{kind}_sync in a coroutine would freeze its executor: use `await ctx.{kind}`")
        if kind in _WAITS and is_under_timeout():
            self.fail(
                f"{call} is inside asyncio.timeout or asyncio.wait_for, which cannot limit a durable wait."
                " Give `timeout=` to ctx.wait_for, or a `deadline` to the flow or its child"
            )
        if self.host.enqueued:
            self.fail(_OUTSIDE_A_STEP.format("enqueue or signal"))
        try:
            check_text("its name", name, Text)
        except Invalid as error:
            self.fail(f"{call}: {error}")
        if name in self._kinds and not kind == self._kinds[name] == "wait_for":
            self.fail(
                f"{call}: an earlier call has this name, and a replay tells calls apart by their names."
                f' In a loop, add what differs, as in f"{name[:80]}-{{item.id}}"'
            )
        self._kinds[name], self._under_way, self.blocks = kind, call, blocks
        try:
            yield
        finally:
            self._under_way = None

    def check_effect(self, verb: str) -> None:
        """Fails a flow that enqueues a job or sends a signal outside a step."""
        if not self._kinds:
            self.host.enqueued = True
        elif not (self.step or self._is_over):
            self.fail(_OUTSIDE_A_STEP.format(verb))

    def fail(self, message: str) -> NoReturn:
        """The job fails even if its handler catches this."""
        self.end_with(Fail(message))

    def final(self, error: E) -> E:
        """Marks an error that every replay would raise again, so that a retry is of no use."""
        self._final.append(error)
        return error

    def is_final(self, error: BaseException) -> bool:
        return any(error is each for each in self._final)

    def end_with(self, ending: BaseException) -> NoReturn:
        self._ending = ending
        raise ending

    def _check_goes_on(self) -> None:
        if self._is_over:
            raise Invalid("a durable call was made after its handler had ended")
        if isinstance(self._ending, Unwind) and self._ending.why != "test":
            self.fail(_SWALLOWED)
        if self._ending:
            raise self._ending

    def end(self, error: BaseException | None) -> BaseException | None:
        """Takes what the handler has raised, if anything, and gives what ends the attempt."""
        ending = self._ending
        if self._is_over:
            # Only middleware can have raised, or swallowed, an error since.
            return error or (ending if isinstance(ending, Unwind) else None)
        self._is_over = True
        if isinstance(ending, Unwind) and ending.why != "test":
            in_group = isinstance(error, BaseExceptionGroup) and error.subgroup(Unwind)
            if not (in_group or isinstance(error, Unwind | asyncio.CancelledError)):
                ending = self._ending = Fail(_SWALLOWED)
        if not ending and isinstance(error, Snooze) and self.is_final(error):
            return Fail(_SNOOZE_RAISED_AGAIN)
        if not (ending or error) and self._under_way:
            return Fail(f"the handler returned during {self._under_way}: await each durable call")
        return ending or error

    # Stored calls

    async def recall(self, kind: CallKind, name: str) -> StoredCall | None:
        """The next stored call of that name, which then counts as visited."""
        if not self._is_loaded:
            await self._load()
        if self.caught:
            (call, error), self.caught = self.caught, None
            await self.store(call)
            self.final(error)
        if not (calls := self._stored.get((kind, name))):
            return None
        position = calls[0].position
        self._passed_over.discard(position)
        self._unvisited.pop(position, None)
        return calls.popleft()

    def misfit(self, call: StoredCall, error: JobyardError) -> None:
        """A stored value no longer fits its annotation. Holds the flow, unless it may skip that call."""
        self._passed_over.add(call.position)
        if call.position not in self._may_misfit:
            self._hold(f"what {_described(call)} has stored no longer fits: {error}")

    @property
    def has_unvisited(self) -> bool:
        return bool(self._unvisited)

    def check_new(self, kind: CallKind, name: str) -> None:
        """Call it before a new call has any effect. It holds the flow if stored calls are unvisited."""
        if self._unvisited:
            first, others = next(iter(self._unvisited.values())), len(self._unvisited) - 1
            self._hold(
                f"its code has reached the new {kind} {quoted(name)}, and has not been to the stored"
                f" {_described(first)}" + (f" and {others:,} more" if others else "")
            )
        if self.position >= limits.FLOW_CALLS:
            self.fail(
                f"a flow makes at most {limits.FLOW_CALLS:,} durable calls: split this one into children"
            )

    def _hold(self, difference: str) -> NoReturn:
        self.end_with(Unwind("changed", difference, sorted({*self._unvisited, *self._passed_over})))

    async def _load(self) -> None:
        size, more = 0, True
        while more:
            page = await self.read(ReadCalls(job_id=self.host.lease.job_id, position=self.position))
            self._passed_over, self.restarts, more = set(page.passed_over), page.restarts, page.more
            for call in page.calls:
                self._stored[call.kind, call.name].append(call)
                # A mark of `ctx.changed` may be taken out of the code at any time.
                if call.kind != "changed" and call.position not in self._passed_over:
                    self._unvisited[call.position] = call
                self.position += not call.open
                more &= not call.open
                # A scheduler counts the other values as they come.
                size += len(call.child.result if call.child else call.value)
            if size > limits.FLOW_BYTES + 4 * limits.FLOW_CALLS:
                self.fail("its children's results have taken the flow past its limit of 32 MiB: use run_all")
        self._is_loaded, self._may_misfit = True, set(self._passed_over)

    # Talking to the scheduler

    async def _ask(self, request: Call | AnyRead) -> Answer | Stored:
        try:
            return self.host.ask_sync(request) if self.blocks else await self.host.ask(request)
        except BaseException as error:
            # It is not known what is stored, so the handler must not go on, whatever it catches.
            self._ending = error
            raise

    async def read(self, request: AnyRead) -> Stored:
        stored = await self._ask(request)
        assert isinstance(stored, Stored)
        return stored

    async def store(self, call: Call, *, finishes: bool = True) -> None:
        """Returns once it is stored. Raises `Deadlock` for a child that could never end."""
        self._check_goes_on()
        call.position = self.position
        call.passed_over = sorted(self._passed_over - {self.position})
        answer = await self._ask(call)
        assert isinstance(answer, Answer)
        # A second call may have been made meanwhile.
        self._check_goes_on()
        if answer.deadlock:
            raise Deadlock(answer.error)
        if answer.error:
            self.fail(f"ctx.{call.kind}({quoted(call.name)}): {answer.error}")
        if not call.more:
            self.host.lease.attempt = 1
        if finishes:
            self.position += 1

    async def wait(self) -> StoredCall:
        """For the call that has just been stored. Only in a test does this return, with its outcome."""
        self.end_with(Unwind("wait"))

    def passed(self) -> None:
        """The handler is about to get the outcome of a new call. A test replays it from here."""


def blocking(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, which lets the `_sync` calls share the code of the others."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking call has suspended")


def _described(call: StoredCall) -> str:
    return f"{call.kind} {quoted(call.name)}"
