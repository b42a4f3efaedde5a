"""The durable calls, as handlers see them on their context."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from jobyard.durations import DurationLike
from jobyard.flows import children, steps, waits
from jobyard.flows.outcomes import Outcomes
from jobyard.flows.replay import blocking
from jobyard.flows.usage import written_like

if TYPE_CHECKING:
    from jobyard.client.batches import Prepared
    from jobyard.context import Host

P = ParamSpec("P")
R = TypeVar("R")

End = DurationLike | datetime
Names = list[str] | tuple[str, ...]


class DurableCalls:
    """A handler that makes any of these is a flow. After a wait or a failure it runs from the top, and each
    call that has finished gives its stored outcome at once. Calls are told apart by their names.
    """

    __slots__ = ()
    _host: "Host"

    @overload
    async def step(
        self, name: str, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def step(self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    async def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls the function, and stores its result by its return annotation. Raises `StepFailed`."""
        return await steps.step(self._host.replay(), name, function, args, kwargs, blocks=False)

    @property
    def step_key(self) -> str:
        """Inside a step: a UUID that is the same on each try, and unique to this job and step."""
        return steps.key_of_step(self._host.flow)

    @written_like('"cool-off", "1h"')
    async def sleep(self, name: str, length: End) -> None:
        """Waits for a duration or until a time, and meanwhile holds no slot and no process."""
        await waits.sleep(self._host.replay(), name, length, blocks=False)

    @overload
    async def wait_for(self, name: str, kind: type[R], *, timeout: End | None = None) -> R: ...
    @overload
    async def wait_for(self, name: str, kind: object = ..., *, timeout: End | None = None) -> Any: ...
    @overload
    async def wait_for(self, name: Names, kind: type[R], *, timeout: End | None = None) -> tuple[str, R]: ...
    @overload
    async def wait_for(
        self, name: Names, kind: object = ..., *, timeout: End | None = None
    ) -> tuple[str, Any]: ...
    async def wait_for(self, name: str | Names, kind: object = Any, *, timeout: End | None = None) -> Any:
        """The value of the next signal of that name. Of several names, the first to come, with its value."""
        return await waits.wait_for(self._host.replay(), name, kind, timeout, blocks=False)

    @written_like('"label", print_label.prepare(order_id=7)')
    async def run(self, name: str, job: "Prepared[R]") -> R:
        """Makes one child job, and waits for its result. Raises `JobFailed`."""
        result: R = await children.run(self._host.replay(), name, job, blocks=False)
        return result

    async def run_all(
        self, name: str, jobs: "Iterable[Prepared[R]] | AsyncIterable[Prepared[R]]"
    ) -> Outcomes[R]:
        """Makes any number of child jobs, and waits until all have ended in any way."""
        return await children.run_all(self._host.replay(), name, jobs, blocks=False)

    @written_like('"refund", refund.prepare(order_id=7)')
    async def undo(self, name: str, job: "Prepared[object]") -> None:
        """The job runs only if the flow ends in any state but `completed`. Such jobs run last first."""
        await children.undo(self._host.replay(), name, job, blocks=False)

    async def changed(self, name: str) -> bool:
        """False for the flows that were past this point before the code had it."""
        return await steps.changed(self._host.replay(), name, blocks=False)

    # For plain `def` handlers

    def step_sync(self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = blocking(steps.step(self._host.replay(), name, function, args, kwargs, blocks=True))
        return result

    @written_like('"cool-off", "1h"')
    def sleep_sync(self, name: str, length: End) -> None:
        blocking(waits.sleep(self._host.replay(), name, length, blocks=True))

    @overload
    def wait_for_sync(self, name: str, kind: type[R], *, timeout: End | None = None) -> R: ...
    @overload
    def wait_for_sync(self, name: str, kind: object = ..., *, timeout: End | None = None) -> Any: ...
    @overload
    def wait_for_sync(self, name: Names, kind: type[R], *, timeout: End | None = None) -> tuple[str, R]: ...
    @overload
    def wait_for_sync(
        self, name: Names, kind: object = ..., *, timeout: End | None = None
    ) -> tuple[str, Any]: ...
    def wait_for_sync(self, name: str | Names, kind: object = Any, *, timeout: End | None = None) -> Any:
        return blocking(waits.wait_for(self._host.replay(), name, kind, timeout, blocks=True))

    @written_like('"label", print_label.prepare(order_id=7)')
    def run_sync(self, name: str, job: "Prepared[R]") -> R:
        result: R = blocking(children.run(self._host.replay(), name, job, blocks=True))
        return result

    def run_all_sync(self, name: str, jobs: "Iterable[Prepared[R]]") -> Outcomes[R]:
        return blocking(children.run_all(self._host.replay(), name, jobs, blocks=True))

    @written_like('"refund", refund.prepare(order_id=7)')
    def undo_sync(self, name: str, job: "Prepared[object]") -> None:
        blocking(children.undo(self._host.replay(), name, job, blocks=True))

    def changed_sync(self, name: str) -> bool:
        return blocking(steps.changed(self._host.replay(), name, blocks=True))
