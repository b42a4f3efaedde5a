"""Calls a handler inside the app's middleware, and says how it ended. Nothing that it raises gets out."""

import inspect
from collections.abc import Callable, Coroutine
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    nullcontext,
)
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from msgspec import UNSET, Raw

from jobyard import App, Context
from jobyard.callables import awaited
from jobyard.conversion.scope import signature_of
from jobyard.errors import Fail, Invalid
from jobyard.messages.leases import Outcome, OutcomeKind
from jobyard.values import text_of
from jobyard_executor.handlers.awaiting import noticing_kept_handler
from jobyard_executor.handlers.endings import ended, raised
from jobyard_executor.handlers.flows import outcome_of_flow, within_middleware
from jobyard_executor.handlers.host import BaseAttempt

_GENERATORS = (GeneratorType, AsyncGeneratorType)


class _Unfit(Exception):
    def __init__(self, refusal: Invalid) -> None:
        self.refusal = refusal


async def call_coroutine(app: App, attempt: BaseAttempt) -> Outcome:
    result = None
    try:
        handler, ctx, args = _prepare(app, attempt)
        if app.middleware:
            async with await _async_middleware(app, ctx):
                with within_middleware(attempt):
                    result = await awaited(handler(ctx, **args))
        elif (result := await handler(ctx, **args)) is not None:
            result = await awaited(result)
    except BaseException as error:
        return _raised(attempt, error)
    return _returned(attempt, result)


def call_plain(app: App, attempt: BaseAttempt, run: Callable[[Coroutine[Any, Any, Any]], Any]) -> Outcome:
    """`run` takes over what the handler leaves to be awaited, as a plain wrapper around a coroutine does."""
    result = None
    try:
        handler, ctx, args = _prepare(app, attempt)
        with noticing_kept_handler(attempt, handler), _middleware(app, ctx), within_middleware(attempt):
            if inspect.isawaitable(returned := handler(ctx, **args)):
                returned = run(awaited(returned))
            result = returned
    except BaseException as error:
        return _raised(attempt, error)
    return _returned(attempt, result)


def start_process(app: App, run: Callable[[Coroutine[Any, Any, Any]], Any]) -> Any:
    """Returns the value of the app's `on_process_start`. `run` runs a coroutine in this process's loop."""
    value = app.on_process_start() if app.on_process_start else None
    # Only a coroutine is awaited: a value such as a pool of connections may be awaitable too.
    return run(value) if inspect.iscoroutine(value) else value


def lifespan_of(app: App, without: object) -> AbstractAsyncContextManager[object]:
    """Its value is `ctx.state`. That is `without` if the app has no lifespan."""
    if app.lifespan is None:
        return nullcontext(without)
    if isinstance(app.lifespan, AbstractAsyncContextManager):
        return app.lifespan
    return app.lifespan(app) if signature_of(app.lifespan).parameters else app.lifespan()


def _prepare(app: App, attempt: BaseAttempt) -> tuple[Any, Context, dict[str, Any]]:
    job_type = app.types[attempt.lease.type]
    if attempt.lease.flow:
        attempt.replay()
    try:
        return job_type.handler, Context(attempt), job_type.signature.decode_args(attempt.lease.args)
    except Invalid as error:
        raise _Unfit(error) from None


def _middleware(app: App, ctx: Context) -> ExitStack:
    with ExitStack() as stack:
        for middleware in app.middleware:
            if not isinstance(manager := middleware(ctx), AbstractContextManager):
                raise Fail(f"the middleware {middleware!r} cannot surround a plain def: it has no __enter__")
            stack.enter_context(manager)
        return stack.pop_all()


async def _async_middleware(app: App, ctx: Context) -> AsyncExitStack:
    async with AsyncExitStack() as stack:
        for middleware in app.middleware:
            if isinstance(manager := middleware(ctx), AbstractAsyncContextManager):
                await stack.enter_async_context(manager)
            else:
                stack.enter_context(manager)
        return stack.pop_all()


def _returned(attempt: BaseAttempt, result: object) -> Outcome:
    lease = attempt.lease
    if attempt.flow and (ending := attempt.flow.end(None)):
        return _raised(attempt, ending)
    try:
        if attempt.never_awaited:
            raise Fail(
                f"{attempt.never_awaited} did not run: a wrapper called it, and never awaited it."
                " Make the wrapper an `async def` that awaits the call"
            )
        if result is None:
            return Outcome(lease.job_id, lease.token, "completed", UNSET, more=attempt.wants_more)
        if isinstance(result, _GENERATORS):
            raise Fail("the handler gave a generator, whose code did not run: return a list")
        encoded = attempt.app.types[lease.type].signature.encode_result(result)
        return Outcome(lease.job_id, lease.token, "completed", Raw(encoded), more=attempt.wants_more)
    except Exception as error:
        # Another attempt would repeat the handler's effects, and end the same way.
        return _refused(attempt, "fail", error)


def _raised(attempt: BaseAttempt, error: BaseException) -> Outcome:
    if attempt.flow:
        error = attempt.flow.end(error) or error
    if isinstance(error, _Unfit):
        return _refused(attempt, "unfit", error.refusal)
    if attempt.app.on_failure:
        attempt.error = error
    return (
        outcome_of_flow(attempt.lease, attempt.flow, error) if attempt.flow else raised(attempt.lease, error)
    )


def _refused(attempt: BaseAttempt, kind: OutcomeKind, error: Exception) -> Outcome:
    if attempt.app.on_failure:
        attempt.error = error
    return ended(attempt.lease, kind, text_of(error))
