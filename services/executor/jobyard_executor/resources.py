"""What the attempts on one server share."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from jobyard import App
from jobyard.bus import Bus
from jobyard_executor.children.pool import Children
from jobyard_executor.lenders import Lenders
from jobyard_executor.slots import Slots

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

T = TypeVar("T")


class Resources:
    def __init__(self, app: App, children: Children, slots: int, loop: asyncio.AbstractEventLoop) -> None:
        self.app, self.children, self.loop = app, children, loop
        self.bus: Bus
        self.state: Any = None
        self.context = contextvars.Context()
        """The context variables as the app's lifespan has left them. Each attempt starts with a copy."""
        self.tracer: Tracer | None = None
        self.stopping = False
        self.has_calls = False
        """A handler waits for its durable call to be stored, so the next offer should go at once."""
        self.slots = Slots(slots)
        self.lenders = Lenders(slots)
        self.changed = asyncio.Event()
        """Set when there is a reason to make another offer."""

    @property
    def free_slots(self) -> int:
        return max(self.slots.free - self.lenders.slots_filled, 0)

    async def on_own_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs the work on the executor's event loop, from whichever loop this is called on."""
        if asyncio.get_running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))
