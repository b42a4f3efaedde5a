"""Calls a handler inside the app's middleware, and says how it ended. Nothing that it raises gets out."""

import inspect
import traceback
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    nullcontext,
)
from typing import Any

from msgspec import UNSET, Raw

from jobyard import App, Context, limits
from jobyard.context import Host
from jobyard.durations import Duration
from jobyard.errors import Fail, Invalid, Skip, Snooze
from jobyard.messages.leases import Lease, Outcome, OutcomeKind
from jobyard.values import encode_value, storable


class _Unfit(Exception):
    pass


async def call_coroutine(app: App, host: Host) -> Outcome:
    result = None
    try:
        handler, ctx, args = _prepare(app, host)
        if app.middleware:
            async with await _async_middleware(app, ctx):
                result = await handler(ctx, **args)
        else:
            result = await handler(ctx, **args)
    except BaseException as error:
        return _raised(host.lease, error)
    return _returned(host, result)


def call_plain(app: App, host: Host) -> Outcome:
    result = None
    try:
        handler, ctx, args = _prepare(app, host)
        with _middleware(app, ctx):
            result = handler(ctx, **args)
    except BaseException as error:
        return _raised(host.lease, error)
    return _returned(host, result)


def lifespan_of(app: App) -> AbstractAsyncContextManager[object]:
    if app.lifespan is None:
        return nullcontext()
    if isinstance(app.lifespan, AbstractAsyncContextManager):
        return app.lifespan
    return app.lifespan(app) if inspect.signature(app.lifespan).parameters else app.lifespan()


def ended(lease: Lease, kind: OutcomeKind, error: str | None = None, trace: str | None = None) -> Outcome:
    return Outcome(
        lease.job_id,
        lease.token,
        kind,
        error=error and storable(error, limits.ERROR_CHARS),
        traceback=trace and storable(trace, limits.TRACEBACK_CHARS),
    )


def timed_out(lease: Lease, trace: str | None) -> Outcome:
    return ended(
        lease, "timeout", f"it ran past its timeout of {Duration(seconds=lease.timeout_seconds or 0)}", trace
    )


def _prepare(app: App, host: Host) -> tuple[Any, Context, dict[str, Any]]:
    job_type = app.types[host.lease.type]
    try:
        return job_type.handler, Context(host), job_type.signature.decode_args(host.lease.args)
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


def _returned(host: Host, result: object) -> Outcome:
    lease = host.lease
    try:
        encoded = UNSET if result is None else Raw(encode_value(result, "the result"))
        return Outcome(lease.job_id, lease.token, "completed", encoded, more=host.wants_more)
    except Exception as error:
        # Another attempt would repeat the handler's effects, and end the same way.
        return ended(lease, "fail", _text(error))


def _raised(lease: Lease, error: BaseException) -> Outcome:
    if isinstance(error, Snooze):
        try:
            return Outcome(lease.job_id, lease.token, "snooze", delay=Duration.parse(error.delay))
        except Invalid as refusal:
            return ended(lease, "fail", f"Snooze: {refusal}")
    if isinstance(error, _Unfit | Skip):
        return ended(lease, "skip" if isinstance(error, Skip) else "unfit", _text(error))
    frames = error.__traceback__ and error.__traceback__.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    if isinstance(error, Fail):
        return ended(lease, "fail", _text(error) or "Fail", trace)
    return ended(lease, "error", ": ".join(filter(None, [type(error).__name__, _text(error)])), trace)


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException:
        return "(its message cannot be shown)"
