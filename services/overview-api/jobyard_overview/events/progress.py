"""How far the readers of one subscriber's name have come, and which of them may have what next."""

from datetime import datetime, timedelta
from typing import Self

from msgspec import Struct

from jobyard.messages.subscribers import HOLD_SECONDS
from jobyard.subscription.terms import Filter

HOLD = timedelta(seconds=HOLD_SECONDS)
# Time for two of a working reader's `keep` requests.
_LAST_PART = 0.4


class Patience(Struct):
    """How long to wait for a word from a reader.

    During an outage of NATS, PostgreSQL or the overview-api, no reader can be heard. So the last part of the
    wait begins only when another reader's request shows that requests get through.
    """

    until: datetime
    is_last_part: bool = False

    @classmethod
    def begun(cls, now: datetime) -> Self:
        return cls(now + HOLD * (1 - _LAST_PART))

    def runs_out(self, now: datetime) -> bool:
        if now >= self.until and not self.is_last_part:
            self.until, self.is_last_part = now + HOLD * _LAST_PART, True
        return now >= self.until


class Hold(Struct):
    """The events above `after`, up to and with `through`, that one reader is working on."""

    after: int
    through: int
    patience: Patience
    sequence: int
    """Of the request that took them. A late copy of an earlier one must not give them back."""


class Progress(Struct, kw_only=True):
    position: int
    """All events up to here are acknowledged, or were left out by the filter."""
    done: list[tuple[int, int]] = []
    """The same for ranges above it, in order. There are some only while readers work side by side."""
    holds: dict[str, Hold] = {}
    filter: Filter
    chosen_at: datetime
    """When the reader joined whose filter this is."""
    contest: Patience | None = None
    """Set while only readers with older filters are heard."""

    def acknowledge(self, after: int, through: int) -> None:
        """It counts even if the hold has run out, or two slow readers could take turns at it for ever."""
        if through <= after:
            return
        merged = [(0, self.position)]
        for start, end in sorted([*self.done, (after, through)]):
            if start <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        self.position, self.done = merged[0][1], merged[1:]

    def keep(self, reader: str, now: datetime) -> None:
        if hold := self.holds.get(reader):
            hold.patience = Patience.begun(now)

    def give_back(self, reader: str, sequence: int, now: datetime) -> None:
        """Also for the readers that have gone silent."""
        self.holds = {
            holder: hold
            for holder, hold in self.holds.items()
            if not hold.patience.runs_out(now) and (holder != reader or hold.sequence > sequence)
        }

    def offer_filter(self, wanted: Filter, joined_at: datetime, now: datetime) -> None:
        """A name has one filter: that of the last reader to join, among those that are still there.

        Readers with another stand by, or they would pass over events that the name wants.
        """
        if wanted != self.filter and joined_at < self.chosen_at:
            self.contest = self.contest or Patience.begun(now)
            if not self.contest.runs_out(now):
                return
        self.chosen_at = max(joined_at, self.chosen_at) if wanted == self.filter else joined_at
        self.filter, self.contest = wanted, None

    def first_free(self) -> tuple[int, int | None]:
        """The first range that is neither done nor held. The last one has no end."""
        after = self.position
        for start, end in sorted([*self.done, *((hold.after, hold.through) for hold in self.holds.values())]):
            if start > after:
                return after, start
            after = max(after, end)
        return after, None
