"""Keeps the faults of a group in step, so that all of them are in force at once."""

import asyncio

from tests.support.waiting import until

PREPARED, STRUCK, MENDED = 1, 2, 3
_NAMES = {PREPARED: "prepared", STRUCK: "struck", MENDED: "mended"}

# Far beyond any target: what takes this long is stuck, however busy the machine.
STUCK_SECONDS = 150


class Group:
    def __init__(self, kinds, note):
        self._stages, self._note = dict.fromkeys(kinds, 0), note
        note(f"preparing: {', '.join(kinds)}")
        self.absent, self.conditions = [], {}
        """The replicas without which Jobyard has to recover, and what else belongs to its recovery."""
        self.has_recovered = asyncio.Event()

    def mark(self, kind, stage):
        if self._stages[kind] < stage:
            self._stages[kind] = stage
            self._note(f"{_NAMES[stage]}: {kind}")

    async def reach(self, kind, stage):
        self.mark(kind, stage)
        await self.all_reach(stage)

    async def all_reach(self, stage, but=None):
        await until(
            lambda: all(own >= stage for kind, own in self._stages.items() if kind != but), STUCK_SECONDS
        )
