"""Things that need a look at some time, earliest first."""

import heapq
from datetime import datetime


class Timetable:
    def __init__(self) -> None:
        self._times: dict[int, datetime] = {}
        self._heap: list[tuple[datetime, int]] = []

    def set(self, key: int, at: datetime | None) -> None:
        if at is None:
            self._times.pop(key, None)
        elif self._times.get(key) != at:
            self._times[key] = at
            heapq.heappush(self._heap, (at, key))
            if len(self._heap) > 2 * len(self._times) + 100:
                self._heap = sorted((at, key) for key, at in self._times.items())

    def first(self) -> datetime | None:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self, now: datetime, most: int) -> list[int]:
        due: list[int] = []
        while len(due) < most and (at := self.first()) and at <= now:
            due.append(heapq.heappop(self._heap)[1])
            del self._times[due[-1]]
        return due
