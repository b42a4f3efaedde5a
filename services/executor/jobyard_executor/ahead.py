"""Jobs that a server prefetches, so that a slot which comes free need not wait for the scheduler."""

import math
import time
from collections import deque

from jobyard.messages.leases import MOST_AHEAD, Lease

# A server asks only for as many jobs as it expects to start within this time.
_EXPECTED_SECONDS = 0.1
# It hands back those that have not started after this long.
HAND_BACK_SECONDS = 0.25
# Jobs with more than this to report could end faster than their results and logs are stored.
_LARGE_BYTES = 16 * 1024


class Ahead:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._waiting: deque[tuple[float, Lease]] = deque()
        """The leases that have not begun, each with the time when it is to be handed back."""
        self._slot_seconds = math.inf
        """For how long an attempt has lately kept its slot, on average."""
        self._seconds_between_answers = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def tokens(self) -> list[int]:
        return [lease.token for _, lease in self._waiting]

    @property
    def wanted(self) -> int:
        """Enough to last until the answer after the next, with a margin for attempts that end together."""
        rate = self._slots / self._slot_seconds
        expected = rate * 2 * self._seconds_between_answers
        most = min(math.ceil(expected + math.sqrt(expected)), int(rate * _EXPECTED_SECONDS), MOST_AHEAD)
        return max(most - len(self._waiting), 0)

    def note_attempt(self, slot_seconds: float, size: int) -> None:
        if size > _LARGE_BYTES:
            self.hand_back()
            return
        average = slot_seconds if self._slot_seconds == math.inf else self._slot_seconds
        self._slot_seconds = max(average + (slot_seconds - average) / 16, 1e-6)

    def note_answer(self, seconds: float) -> None:
        """One slow answer counts at once, and is then slowly forgotten."""
        self._seconds_between_answers = max(seconds, 0.9 * self._seconds_between_answers)

    def add(self, leases: list[Lease]) -> None:
        until = time.monotonic() + HAND_BACK_SECONDS
        self._waiting += [(until, lease) for lease in leases]

    def next(self) -> Lease | None:
        return None if self.hand_back_if_late() or not self._waiting else self._waiting.popleft()[1]

    def hand_back_if_late(self) -> bool:
        if is_late := bool(self._waiting) and self._waiting[0][0] < time.monotonic():
            self.hand_back()
        return is_late

    def hand_back(self) -> None:
        """The next offer leaves them all out, which returns them. It wants no more until an attempt ends."""
        self._waiting.clear()
        self._slot_seconds = math.inf
