"""The handlers that have lent out their slots to await other jobs, and the cap on them."""

import asyncio
import time
from itertools import islice
from typing import NamedTuple

from jobyard.context import Loan
from jobyard.messages.leases import MOST_WAITS, Deadlocked, Lease, Wait
from jobyard_executor.capacity import SLOT_BYTES


class _Lender(NamedTuple):
    lease: Lease
    memory: int
    """What its process takes up of the memory that its slots stand for."""
    loans: dict[Loan, float]
    """Each with the time when it began. Several awaits at once lend the same slots."""


class Lenders:
    """Without a cap, each lent slot could start another handler that waits, perhaps in a new process."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._by_token: dict[int, _Lender] = {}
        self._memory = 0
        self.has_news = False
        self.needs_advice = asyncio.Event()
        """Set at any change while it is at the cap, where the server may be idle until it has asked."""

    def __bool__(self) -> bool:
        return bool(self._by_token)

    @property
    def is_at_cap(self) -> bool:
        are_too_many = len(self._by_token) >= min(4 * self._slots, 2_000)
        return are_too_many or self._memory >= self._slots * SLOT_BYTES // 2

    @property
    def enough_of(self) -> list[str]:
        lenders = self._by_token.values() if self.is_at_cap else ()
        return sorted({lender.lease.type for lender in lenders})

    @property
    def slots_filled(self) -> int:
        """The slots whose memory their processes fill, which are not offered. One is always left."""
        return min(self._memory // SLOT_BYTES, self._slots - 1)

    def add(self, lease: Lease, loan: Loan) -> bool:
        """Returns whether it is the attempt's only loan."""
        if is_first := lease.token not in self._by_token:
            memory = min(loan.process_bytes, max(lease.slots, 1) * SLOT_BYTES)
            self._by_token[lease.token] = _Lender(lease, memory, {})
            self._memory += memory
        self._by_token[lease.token].loans[loan] = time.monotonic()
        self._note_change()
        return is_first

    def remove(self, lease: Lease, loan: Loan) -> bool:
        """Returns whether it was the attempt's last loan."""
        if not (lender := self._by_token.get(lease.token)):
            return False
        lender.loans.pop(loan, None)
        self._note_change()
        return not lender.loans and self.forget(lease)

    def forget(self, lease: Lease) -> bool:
        """For any attempt that ends. Returns whether its slots were lent out."""
        if not self._by_token:
            return False
        if lender := self._by_token.pop(lease.token, None):
            self._memory -= lender.memory
        self._note_change()
        return lender is not None

    def waits(self) -> list[Wait]:
        """As many waits as fit in a message, newest handlers first. The rest are reported as those end."""
        now, each = time.monotonic(), max(MOST_WAITS // max(len(self._by_token), 1), 1)
        return [
            Wait(lender.lease.job_id, token, loan.awaited, now - since)
            for token, lender in islice(reversed(self._by_token.items()), MOST_WAITS)
            for loan, since in islice(lender.loans.items(), each)
        ]

    def give_up(self, deadlock: Deadlocked) -> None:
        lender = self._by_token.get(deadlock.token)
        for loan in lender.loans if lender else ():
            if loan.awaited == deadlock.awaited:
                loan.on_deadlock(deadlock.message)

    def _note_change(self) -> None:
        self.has_news = True
        if self.is_at_cap:
            self.needs_advice.set()
