"""An attempt's slots: it waits for them, lends them out while its handler awaits jobs, and frees them."""

import asyncio
from typing import Literal

from jobyard.context import Loan
from jobyard.messages.leases import Outcome
from jobyard_executor.handlers.host import BaseAttempt
from jobyard_executor.resources import Resources
from jobyard_executor.slots import Ticket

Verdict = Literal[
    "stopped",  # by a cancel or a shutdown, or because another server has the job by now
    "timeout",
    "job_timed_out",  # its job has passed its deadline or its run timeout
]


class SlotHolder(BaseAttempt):
    """The part of an `Attempt` that concerns its slots."""

    begun = False
    verdict: Verdict | None = None
    """Why it has been told to stop. This is its outcome, unless the handler had ended by then."""
    outcome: Outcome | None = None
    _resources: Resources
    _ticket: Ticket | None

    @property
    def is_claiming(self) -> bool:
        """Whether it still waits for the slots with which to begin."""
        return not self.begun and self._ticket is not None and not self._ticket.done()

    # The event loops of a handler's threads may call these two.

    async def lend_slots(self, loan: Loan) -> None:
        await self._resources.on_own_loop(self._lend(loan))

    async def reclaim_slots(self, loan: Loan) -> None:
        await self._resources.on_own_loop(self._reclaim(loan))

    async def _lend(self, loan: Loan) -> None:
        if not self.outcome and self._resources.lenders.add(self.lease, loan):
            self._release_slots()

    async def _reclaim(self, loan: Loan) -> None:
        resources = self._resources
        if resources.lenders.remove(self.lease, loan):
            self._ticket = resources.slots.request(self.lease.slots)
            resources.changed.set()
            if self._ticket and not self.verdict:
                await asyncio.shield(self._ticket)

    def _release_slots(self) -> None:
        self._resources.slots.release(self.lease.slots, self._ticket)
        self._resources.changed.set()
