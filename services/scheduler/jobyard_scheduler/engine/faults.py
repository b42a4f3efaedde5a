"""Finds what makes a turn fail, by trying halves of its work, so that nothing else has to fail with it."""

from collections.abc import Awaitable, Callable
from typing import Any

from jobyard.errors import Invalid, Refused, Unavailable
from jobyard_scheduler.engine.pending import Pending, Request
from jobyard_scheduler.engine.turn import Superseded
from jobyard_server.runtime.loops import log_fault


async def set_aside_what_fails(
    app: str,
    work: Pending,
    error: Exception,
    take_turn: Callable[[Pending], Awaitable[None]],
    refuse: Callable[[Pending, Refused], Awaitable[None]],
) -> None:
    """A request is refused, an entry of the inbox or a flow fails, and a task is suspended."""

    async def search(suspects: list[Any], fault: Exception) -> None:
        if len(suspects) > 1:
            for half in (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]):
                if found := await fault_of(work.part(half)):
                    await search(half, found)
            return
        [cause] = suspects
        if isinstance(cause, Request):
            log_fault(f"a request to {app}", fault)
            await refuse(
                work.part([cause]),
                Invalid(f"the scheduler could not store this ({type(fault).__name__}): see its log"),
            )
        else:
            log_fault(f"{'inbox entry' if cause[0] == 'inbox' else cause[0]} {cause[1]} of {app}", fault)
            await take_turn(Pending(only=frozenset([cause]), broken=cause))

    async def fault_of(part: Pending) -> Exception | None:
        try:
            await take_turn(part)
        except (Unavailable, Superseded):
            raise
        except Exception as fault:
            return fault
        return None

    suspects = [*dict.fromkeys(work.stored_work), *work.requests]
    try:
        if not suspects or await fault_of(work.part([])):
            raise error
        if fault := await fault_of(work.part(suspects)):
            await search(suspects, fault)
    except Exception as trouble:
        if not isinstance(trouble, Unavailable | Superseded):
            log_fault(f"a turn of {app}", trouble)
        await refuse(work, Unavailable(f"the scheduler cannot store anything of {app} now: see its log"))
