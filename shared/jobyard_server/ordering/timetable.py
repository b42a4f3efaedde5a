"""Things that need a look at some time, earliest first."""

import heapq
from collections.abc import Hashable
from datetime import datetime
from itertools import count
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Timetable(Generic[K]):
    def __init__(self) -> None:
        self._times: dict[K, datetime] = {}
        self._heap: list[tuple[datetime, int, K]] = []
        self._serials = count()

    def set(self, key: K, at: datetime | None) -> None:
        if at is None:
            self._times.pop(key, None)
        elif self._times.get(key) != at:
            self._times[key] = at
            heapq.heappush(self._heap, (at, next(self._serials), key))
            if len(self._heap) > 2 * len(self._times) + 100:
                self._heap = sorted((at, next(self._serials), key) for key, at in self._times.items())

    def first(self) -> datetime | None:
        while self._heap and self._times.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self, now: datetime, most: int) -> list[K]:
        due: list[K] = []
        while len(due) < most and (at := self.first()) and at <= now:
            due.append(heapq.heappop(self._heap)[2])
            del self._times[due[-1]]
        return due
