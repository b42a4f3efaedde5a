"""An app of flows. DEPOT_VERSION picks its release: from 2 on, `checkout` has changed."""

import asyncio
import logging
import os
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from jobyard import App, Context, Deadlock, Fail, StepFailed
from tests.support.shop import is_released, mark

VERSION = int(os.environ.get("DEPOT_VERSION", "1"))
log = logging.getLogger("depot")


@contextmanager
def watch(ctx):
    try:
        yield
    except BaseException as error:
        mark(f"errors-{ctx.job_id}", f"middleware {type(error).__name__}")
        raise


def hear(ctx, error, final):
    mark(f"errors-{ctx.job_id}", f"on_failure {type(error).__name__} {final}")


app = App("depot", version=str(VERSION), middleware=[watch], on_failure=hear)


@dataclass
class Approval:
    by: str
    on: date


def effect(ctx: Context, what: str) -> Decimal:
    mark(f"effects-{ctx.job_id}", what)
    mark(f"keys-{ctx.job_id}", ctx.step_key)
    return Decimal("9.90")


@app.job(attempts=1)
async def halve(ctx: Context, n: int) -> Decimal:
    if n % 2:
        raise ValueError(f"{n} is odd")
    return Decimal(n // 2)


@app.job
async def linger(ctx: Context) -> None:
    await asyncio.Event().wait()


@app.job
async def take_back(ctx: Context, flow: int, what: str) -> None:
    mark(f"effects-{flow}", f"undo {what}")


@app.job
async def order(ctx: Context) -> str:
    log.info("begun")
    await ctx.undo("refund", take_back.prepare(ctx.job_id, "charge"))
    price = await ctx.step("charge", effect, ctx, "charge")
    print("charged")
    await ctx.sleep("cool-off", "3 days")
    log.info("cooled off")
    approval = await ctx.wait_for("approval", Approval, timeout="2 days")
    half = await ctx.run("half", halve.prepare(8))
    halves = await ctx.run_all("halves", (halve.prepare(n) for n in (4, 3, 2)))
    none = await ctx.run_all("none", [])
    results = [each.result or each.error async for each in halves]
    return repr((price, approval, half, results, halves.completed, halves.failed, len(none)))


@app.job
def order_plain(ctx: Context) -> str:
    log.info("begun")
    ctx.undo_sync("refund", take_back.prepare(ctx.job_id, "charge"))
    price = ctx.step_sync("charge", effect, ctx, "charge")
    print("charged")
    ctx.sleep_sync("cool-off", "3 days")
    log.info("cooled off")
    approval = ctx.wait_for_sync("approval", Approval, timeout="2 days")
    half = ctx.run_sync("half", halve.prepare(8))
    halves = ctx.run_all_sync("halves", (halve.prepare(n) for n in (4, 3, 2)))
    none = ctx.run_all_sync("none", [])
    results = [each.result or each.error for each in halves]
    return repr((price, approval, half, results, halves.completed, halves.failed, len(none)))


@app.job
async def tally(ctx: Context) -> list[int]:
    await ctx.sleep("gate", "1h")
    votes = []
    while (signal := await ctx.wait_for(["vote", "close"], int))[0] == "vote":
        votes.append(signal[1])
    return votes


@app.job
async def impatient(ctx: Context) -> list[str]:
    try:
        first = await ctx.wait_for("word", str, timeout="50ms")
    except TimeoutError:
        first = "nothing"
    return [first, await ctx.wait_for("word", str)]


@app.job(attempts=2, backoff="10ms")
async def pay(ctx: Context) -> str:
    def charge(card: str) -> None:
        effect(ctx, card)
        if card == "first" or ctx.attempt == 1:
            raise ConnectionError(f"{card} is declined")

    try:
        await ctx.step("first", charge, "first")
    except StepFailed as error:
        await ctx.step("second", charge, "second")
        await ctx.step("third", charge, "third")
        await ctx.sleep("nap", "1ms")
        return str(error)
    return "the other branch"


@app.job
async def await_one(ctx: Context) -> None:
    await ctx.run("one", linger.prepare())


@app.job
async def await_all(ctx: Context) -> list[str]:
    return [each.state async for each in await ctx.run_all("all", [linger.prepare(), halve.prepare(2)])]


@app.job
async def spread(ctx: Context, count: int) -> bool:
    halves = await ctx.run_all("all", (halve.prepare(2 * n) for n in range(count)))
    return [each.result async for each in halves] == list(range(count))


@app.job
async def misuse(ctx: Context, how: str) -> None:
    if how == "swallow":
        with suppress(BaseException):
            await ctx.sleep("nap", "1h")
    elif how == "block":
        ctx.step_sync("a", int)
    elif how == "enqueue":
        await ctx.step("a", int)
        await halve.enqueue(2)


@app.job
def misuse_plain(ctx: Context, how: str) -> None:
    if how == "swallow":
        with suppress(BaseException):
            ctx.sleep_sync("nap", "1h")
    elif how == "drop":
        ctx.sleep("nap", "1h")
    elif how == "enqueue":
        halve.enqueue_sync(2)
        ctx.step_sync("a", int)


@app.job(timeout="500ms", backoff="10ms")
async def tidy(ctx: Context) -> None:
    async def work() -> None:
        effect(ctx, "work")
        await asyncio.sleep(60 if ctx.attempt == 1 else 0)

    try:
        await ctx.step("work", work)
    finally:
        await ctx.step("tidy", effect, ctx, "tidy")


@app.job(timeout="500ms", backoff="10ms")
def tidy_plain(ctx: Context) -> None:
    def work() -> None:
        effect(ctx, "work")
        time.sleep(60 if ctx.attempt == 1 else 0)

    try:
        ctx.step_sync("work", work)
    finally:
        ctx.step_sync("tidy", effect, ctx, "tidy")


@app.job
async def book(ctx: Context, undoes: bool) -> None:
    def pay_up() -> None:
        if not is_released(f"pay-{ctx.job_id}"):
            raise Fail("no money")

    for what in ("flight", "hotel"):
        if undoes:
            await ctx.undo(f"cancel-{what}", take_back.prepare(ctx.job_id, what))
        await ctx.step(what, effect, ctx, what)
    await ctx.step("pay", pay_up)


@app.job
async def checkout(ctx: Context, renames: bool) -> None:
    await ctx.step("bill" if renames and VERSION >= 2 else "charge", effect, ctx, "charge")
    if VERSION >= 2 and await ctx.changed("screening"):
        await ctx.step("screen", effect, ctx, "screen")
    await ctx.wait_for("go")
    await ctx.step("ship", effect, ctx, f"ship {VERSION}")


@app.job
async def count_up(ctx: Context) -> int:
    async def add(total: int) -> int:
        mark("counted", f"{ctx.job_id} {total}")
        return total + 1

    return await ctx.step("two", add, await ctx.step("one", add, 0))


app.queue("rooms")


@app.job(queue="rooms")
async def borrow(ctx: Context, other: str) -> str:
    await ctx.wait_for("go")
    try:
        await ctx.run("borrow", halve.options(queue="rooms", key=other).prepare(2))
    except Deadlock:
        return "gave way"
    return "went on"


@app.job
async def short_nap(ctx: Context) -> None:
    await asyncio.wait_for(ctx.sleep("nap", "1h"), 60)
