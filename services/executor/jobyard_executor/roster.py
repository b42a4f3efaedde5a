"""The attempts that a server holds, from their leases until their outcomes are stored."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

from jobyard import App
from jobyard.messages.leases import Lease
from jobyard_executor.attempts import Attempt
from jobyard_executor.children import Children
from jobyard_executor.slots import Slots

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


class Roster:
    def __init__(self, app: App, children: Children, slots: int) -> None:
        self.app, self.children = app, children
        self.state: Any = None
        self.tracer: Tracer | None = None
        self.stopping = False
        self.slots = Slots(slots)
        self.lenders: dict[Attempt, Counter[int]] = {}
        """Those that have lent out their slots, with the jobs that they await."""
        self._most_lenders = min(4 * slots, 2_000)
        self.running: dict[int, Attempt] = {}
        self.finished: dict[int, Attempt] = {}
        self.with_news: dict[int, Attempt] = {}
        """Those with progress or log lines to report. All three are by token."""
        self.changed = asyncio.Event()
        """Set when there is a reason to make another offer."""
        self._unlaunched: list[Attempt] = []

    def hold(self, leases: Iterable[Lease]) -> None:
        """Takes their slots. Their handlers begin at `launch`."""
        self._loop = asyncio.get_running_loop()
        for lease in leases:
            self.running[lease.token] = attempt = Attempt(self, lease)
            self._unlaunched.append(attempt)

    def launch(self) -> None:
        for attempt in self._unlaunched:
            attempt.launch()
        self._unlaunched = []

    def stop(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            if attempt := self.running.get(token):
                attempt.stop("stopped")

    def restrictions(self) -> tuple[list[str], list[int]]:
        """Types to take no more of, and the jobs to take all the same.

        Otherwise each lent slot could start another handler that waits, each perhaps in a process of its own.
        """
        if len(self.lenders) < self._most_lenders:
            return [], []
        # The latest first: their jobs are the deepest, and end soonest.
        awaited = dict.fromkeys(job_id for jobs in reversed(self.lenders.values()) for job_id in jobs)
        return sorted({lender.lease.type for lender in self.lenders}), list(islice(awaited, 1_000))

    def give_up_claims(self) -> None:
        for attempt in list(self.running.values()):
            if attempt.is_claiming:
                attempt.give_up()

    async def on_own_loop(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the work on the executor's event loop, from whichever loop this is called on."""
        if asyncio.get_running_loop() is self._loop:
            await work
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
