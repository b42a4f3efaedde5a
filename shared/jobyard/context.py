"""What a handler knows of the job that it runs."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.flows.calls import DurableCalls
from jobyard.flows.replay import Replay
from jobyard.messages.leases import Lease, LogLine
from jobyard.tracing import current_traceparent
from jobyard.values import storable

if TYPE_CHECKING:
    from jobyard.job_type import JobType


@dataclass(eq=False)
class Loan:
    """A handler's slots are lent out for as long as it awaits a job."""

    awaited: int
    on_deadlock: Callable[[str], None]
    """Ends the wait with this message. Any thread may call it."""
    process_bytes: int = 0
    """The memory of the handler's process, if it has one of its own."""


class Host(Protocol):
    """Whatever runs one attempt: an executor, its child process, or a test."""

    lease: Lease
    wants_more: bool
    flow: Replay | None
    enqueued: bool

    @property
    def args(self) -> dict[str, Any]: ...

    @property
    def state(self) -> Any: ...

    @property
    def stopping(self) -> bool: ...

    def replay(self) -> Replay:
        """Its `flow`, which the first durable call begins."""

    def show_progress(self, fraction: float, message: str | None) -> None: ...

    def log(self, line: LogLine) -> None: ...

    async def lend_slots(self, loan: Loan) -> None: ...

    async def reclaim_slots(self, loan: Loan) -> None: ...


class Context(DurableCalls):
    """Every handler's first argument."""

    __slots__ = ("_host",)

    def __init__(self, host: Host) -> None:
        self._host = host

    def _call_handler(self, job_type: "JobType[..., Any]", call: Callable[[], Any]) -> Any:
        """For a job type that is called with this context. That of a test replays a flow here."""
        return call()

    @property
    def job_id(self) -> int:
        return self._host.lease.job_id

    @property
    def type(self) -> str:
        return self._host.lease.type

    @property
    def attempt(self) -> int:
        """From 1 to `attempts`. A snooze, a lost server or a shutdown does not raise it.

        In a flow, each stored call puts it back to 1.
        """
        return self._host.lease.attempt

    @property
    def attempts(self) -> int:
        return self._host.lease.attempts

    @property
    def tenant(self) -> str | None:
        return self._host.lease.tenant

    @property
    def args(self) -> dict[str, Any]:
        """The arguments that the job was given, by name. The handler's defaults are not among them."""
        return self._host.args

    @property
    def labels(self) -> dict[str, str]:
        return dict(self._host.lease.labels or {})

    @property
    def slots(self) -> int:
        return self._host.lease.slots

    @property
    def state(self) -> Any:
        """The value of the app's `on_process_start`. In a coroutine, that of its `lifespan`, if any."""
        return self._host.state

    @property
    def stopping(self) -> bool:
        """True once the server is shutting down. The handler has until the end of the grace period."""
        return self._host.stopping

    def progress(self, fraction: float, message: str | None = None) -> None:
        if not 0 <= fraction <= 1:
            raise Invalid(f"progress is a fraction from 0 to 1, not {fraction!r}")
        text = None if message is None else storable(str(message), limits.NOTE_CHARS)
        self._host.show_progress(float(fraction), text)

    def more(self) -> None:
        """Says that work is left. If this run of a task completes, the next one follows at once."""
        self._host.wants_more = True


class Running:
    """Finds the attempt in which the calling code runs."""

    in_task: ClassVar[ContextVar[Host | None]] = ContextVar("jobyard_attempt", default=None)
    in_process: ClassVar[Host | None] = None
    """Set in a process that runs one attempt at a time, on its main thread."""
    in_thread: ClassVar[ContextVar[Host | None]] = ContextVar("jobyard_starter", default=None)
    """In such a process, the attempt that gave this thread its work."""
    in_test: ClassVar[ContextVar[Host | None]] = ContextVar("jobyard_test", default=None)

    @classmethod
    def starter(cls) -> Host | None:
        """The attempt that set the calling code going. It may have ended."""
        if host := cls.in_task.get():
            return host
        if cls.in_process and threading.current_thread() is threading.main_thread():
            return cls.in_process
        return cls.in_thread.get()

    @classmethod
    def host(cls) -> Host | None:
        """A thread that outlives its attempt has none: by now it may work for any other, or for none."""
        if host := cls.in_task.get():
            return host
        host = cls.in_process
        return host if host and cls.starter() is host else None

    @classmethod
    def check_effect(cls, verb: str) -> None:
        """Before an enqueue or a signal, which a flow may only make inside a step."""
        if host := cls.host() or cls.in_test.get():
            if host.flow:
                host.flow.check_effect(verb)
            else:
                host.enqueued = True

    @classmethod
    def traceparent(cls) -> str | None:
        """What a job that is enqueued here continues: the current span, or else the attempt's trace."""
        return current_traceparent() or (host.lease.traceparent if (host := cls.host()) else None)
