"""What the attempts on one server share."""

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from jobyard import App
from jobyard_executor.children.pool import Children
from jobyard_executor.lenders import Lenders
from jobyard_executor.slots import Slots

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


class Resources:
    def __init__(self, app: App, children: Children, slots: int, loop: asyncio.AbstractEventLoop) -> None:
        self.app, self.children, self._loop = app, children, loop
        self.state: Any = None
        self.tracer: Tracer | None = None
        self.stopping = False
        self.slots = Slots(slots)
        self.lenders = Lenders(slots)
        self.changed = asyncio.Event()
        """Set when there is a reason to make another offer."""

    @property
    def free_slots(self) -> int:
        return max(self.slots.free - self.lenders.slots_filled, 0)

    async def on_own_loop(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs the work on the executor's event loop, from whichever loop this is called on."""
        if asyncio.get_running_loop() is self._loop:
            await work
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
