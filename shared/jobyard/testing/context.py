"""A context for calling a handler directly."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from msgspec import Raw

from jobyard.context import Context
from jobyard.job_type import JobType
from jobyard.messages.leases import Lease
from jobyard.testing.bench import Bench
from jobyard.testing.recording import Enqueued
from jobyard.testing.stored_flow import RecordedCall, Signals


class TestContext(Context):
    """`await send_invoice(TestContext(tenant="acme"), order_id=7)` runs the handler, with no services.

    A flow's steps and children run in place, its sleeps take no time, and it is replayed after each call.
    `signals` are its values by name, or pairs of both where a name repeats.
    """

    __test__ = False

    def __init__(
        self,
        *,
        job_id: int = 1,
        type: str = "test",
        attempt: int = 1,
        attempts: int = 10,
        tenant: str | None = None,
        args: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        slots: int = 1,
        state: Any = None,
        stopping: bool = False,
        signals: Signals = (),
    ) -> None:
        lease = Lease(job_id, 1, type, Raw(b"{}"), attempt, attempts, "nats:test", tenant, slots=slots)
        lease.labels = dict(labels or {})
        untaken = dict(enumerate(signals.items() if isinstance(signals, Mapping) else signals, 1))
        self._bench = Bench(lease, dict(args or {}), state, stopping, untaken, count(job_id + 1))
        super().__init__(self._bench)

    def _call_handler(self, job_type: JobType[..., Any], call: Callable[[], Any]) -> Any:
        return self._bench.call_handler(job_type, call)

    @property
    def calls(self) -> list[RecordedCall]:
        """The kind and name of each durable call that is stored."""
        return [RecordedCall(call.kind, call.name) for call in self._bench.stored.calls]

    @property
    def undo_jobs(self) -> list[Enqueued]:
        """What `undo` was given, in that order. None of them is run."""
        return self._bench.undo_jobs

    @property
    def reports(self) -> list[tuple[float, str | None]]:
        """Each call of `progress`, as its fraction and message."""
        return self._bench.reports

    @property
    def wants_more(self) -> bool:
        """Whether the handler has called `more`."""
        return self._bench.wants_more

    def stop(self) -> None:
        """Makes `stopping` true, as a shutdown would."""
        self._bench.stopping = True
