"""The attempts that a server holds, from their leases until their outcomes are stored."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import TYPE_CHECKING, Any

from jobyard import App
from jobyard.messages.leases import Lease
from jobyard_executor.attempts import Attempt
from jobyard_executor.children import Children
from jobyard_executor.lenders import Lenders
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
        self.lenders = Lenders(slots)
        self.awaited: list[int] = []
        """The jobs to take in spite of the cap on lenders, as a scheduler last advised."""
        self.running: dict[int, Attempt] = {}
        self.finished: dict[int, Attempt] = {}
        self.with_news: dict[int, Attempt] = {}
        """Those with progress or log lines to report. All three are by token."""
        self.changed = asyncio.Event()
        """Set when there is a reason to make another offer."""
        self._unlaunched: list[Attempt] = []

    @property
    def free_slots(self) -> int:
        return max(self.slots.free - self.lenders.slots_filled, 0)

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
