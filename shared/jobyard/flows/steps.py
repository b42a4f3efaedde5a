"""Steps, whose results are stored, and the marks that `ctx.changed` leaves."""

import asyncio
import inspect
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from msgspec import Raw

from jobyard.callables import awaited, check_not_generator, is_async
from jobyard.errors import Invalid
from jobyard.flows.errors import noting_errors, raise_if_failed
from jobyard.flows.replay import Replay
from jobyard.flows.values import conversion_of_result
from jobyard.messages.flows import Call
from jobyard.names import Named, quoted
from jobyard.tracing import Attributes, current_traceparent, current_tracer, start_span, within


async def step(
    replay: Replay, name: str, function: Callable[..., Any], args: Any, kwargs: Any, *, blocks: bool
) -> Any:
    with replay.calling("step", name, blocks=blocks):
        try:
            _check_function(function, args, blocks)
            conversion = conversion_of_result(function, replay.codecs)
        except Invalid as error:
            replay.fail(f"step {quoted(name)}: {error}")
        while stored := await replay.recall("step", name):
            raise_if_failed(replay, stored)
            try:
                return conversion.decode(stored.value)
            except Invalid as error:
                replay.misfit(stored, error)
        replay.check_new("step", name)
        call = Call(0, "step", name)
        result = await _run(replay, call, partial(function, *args, **kwargs))
        try:
            call.value = Raw(conversion.encode(result))
            value = conversion.decode(call.value)
        except Invalid as error:
            # Another attempt would repeat the step's effects, and end the same way.
            replay.fail(f"step {quoted(name)}: {error}")
        await replay.store(call)
        replay.passed()
        return value


def key_of_step(replay: Replay | None) -> str:
    if not (replay and replay.step):
        raise Invalid("ctx.step_key exists only during a step: read it inside the step's function")
    lease = replay.host.lease
    return str(
        uuid.uuid5(uuid.NAMESPACE_OID, f"{lease.job_id} {lease.created_at} {replay.restarts} {replay.step}")
    )


async def changed(replay: Replay, name: str, *, blocks: bool) -> bool:
    with replay.calling("changed", name, blocks=blocks):
        if await replay.recall("changed", name):
            return True
        if replay.has_unvisited:
            return False
        replay.check_new("changed", name)
        await replay.store(Call(0, "changed", name))
        return True


def _check_function(function: Callable[..., Any], args: Any, blocks: bool) -> None:
    # A job type is named, and can be called as a mere function if it is given the context.
    if isinstance(function, Named) and not (args and hasattr(args[0], "job_id")):
        raise Invalid(f"{function.name} is a job type: use ctx.run with {function.name}.prepare(...)")
    if not callable(function):
        if inspect.iscoroutine(function):
            function.close()
        raise Invalid('give the function without calling it, as in ctx.step("charge", charge_card, order_id)')
    check_not_generator("its function", function, "return a list in place of `yield`")
    if blocks and is_async(function):
        raise Invalid("step_sync takes a plain function: make the handler a coroutine, and await ctx.step")


async def _run(replay: Replay, call: Call, work: partial[Any]) -> Any:
    """A plain function may block, so a coroutine runs it in a thread."""
    replay.step, began = call.name, time.monotonic()
    with noting_errors(replay, call), _span(replay, call.name):
        try:
            if replay.blocks:
                return work()
            return await awaited(work() if is_async(work) else asyncio.to_thread(work))
        finally:
            replay.step, call.seconds = None, time.monotonic() - began


def _span(replay: Replay, name: str) -> AbstractContextManager[object]:
    if not (tracer := current_tracer()):
        return nullcontext()
    lease = replay.host.lease
    attributes: Attributes = {"jobyard.step": name, "messaging.message.id": str(lease.job_id)}
    parent = current_traceparent() or lease.traceparent
    return within(start_span(tracer, f"step {name}", "INTERNAL", parent, attributes))
