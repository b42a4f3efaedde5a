"""A context for calling a handler directly."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from jobyard.context import Context, Loan
from jobyard.messages.leases import Lease, LogLine


@dataclass
class _Bench:
    lease: Lease
    args: dict[str, Any]
    state: Any
    stopping: bool
    wants_more: bool = False
    reports: list[tuple[float, str | None]] = field(default_factory=list)

    def show_progress(self, fraction: float, message: str | None) -> None:
        self.reports.append((fraction, message))

    def log(self, line: LogLine) -> None:
        """Records go where the test's own logging sends them."""

    async def lend_slots(self, loan: Loan) -> None:
        """A test has no slots."""

    async def reclaim_slots(self, loan: Loan) -> None:
        """A test has no slots."""


class TestContext(Context):
    """`await send_invoice(TestContext(tenant="acme"), order_id=7)` runs the handler, with no services."""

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
    ) -> None:
        lease = Lease(job_id, 1, type, Raw(b"{}"), attempt, attempts, "nats:test", tenant, slots=slots)
        lease.labels = dict(labels or {})
        self._bench = _Bench(lease, dict(args or {}), state, stopping)
        super().__init__(self._bench)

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
