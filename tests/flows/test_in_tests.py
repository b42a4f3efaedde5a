"""Flows under `TestContext`, which runs the same replay as an executor."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import MagicMock

import pytest

from jobyard import App, Fail, Invalid, JobFailed, Skip, Snooze, StepFailed
from jobyard.testing import Enqueued, TestContext, recording

app = App("trial")


@dataclass
class Approval:
    by: str
    on: date


def flow(handler):
    return app.job(name=f"flow_{secrets.token_hex(4)}")(handler)


@app.job
async def halve(ctx, n: int) -> Decimal:
    if n == 0:
        raise Skip("nothing to halve")
    if n % 2:
        raise ValueError(f"{n} is odd")
    return Decimal(n // 2)


@app.job
def whose(ctx) -> str:
    return ctx.step_sync("look", lambda: f"{ctx.tenant} {ctx.state}")


def price(ran: list[str]) -> tuple[Decimal, date]:
    ran.append("price")
    return Decimal("9.90"), date(2030, 1, 31)


async def whole(ctx, ran: list[str]):
    ran.append("top")
    await ctx.undo("take-back", halve.options(priority=1).prepare(8))
    cost = await ctx.step("price", price, ran)
    ctx.progress(0.5)
    await ctx.sleep("cool-off", "3 days")
    approval = await ctx.wait_for("approval", Approval, timeout="2 days")
    who = await ctx.run("who", whose.prepare())
    halves = await ctx.run_all("halves", (halve.prepare(n) for n in (4, 3, 0)))
    outcomes = [(each.state, each.result, each.error) async for each in halves]
    return cost, approval, who, outcomes, (len(halves), halves.completed, halves.failed)


def whole_plain(ctx, ran: list[str]):
    ran.append("top")
    ctx.undo_sync("take-back", halve.options(priority=1).prepare(8))
    cost = ctx.step_sync("price", price, ran)
    ctx.progress(0.5)
    ctx.sleep_sync("cool-off", "3 days")
    approval = ctx.wait_for_sync("approval", Approval, timeout="2 days")
    who = ctx.run_sync("who", whose.prepare())
    halves = ctx.run_all_sync("halves", (halve.prepare(n) for n in (4, 3, 0)))
    outcomes = [(each.state, each.result, each.error) for each in halves]
    return cost, approval, who, outcomes, (len(halves), halves.completed, halves.failed)


@pytest.mark.parametrize("is_job", [True, False], ids=["a job type", "a mere function"])
@pytest.mark.parametrize("handler", [whole, whole_plain])
async def test_every_call_runs_in_place_and_is_recorded(handler, is_job):
    approval, ran = Approval("finance", date(2030, 2, 1)), []
    ctx = TestContext(tenant="acme", state="pool", signals={"approval": approval})
    result = (flow(handler) if is_job else handler)(ctx, ran)
    assert (await result if handler is whole else result) == (
        (Decimal("9.90"), date(2030, 1, 31)),
        approval,
        "acme pool",
        [
            ("completed", Decimal(2), None),
            ("failed", None, "ValueError: 3 is odd"),
            ("skipped", None, "nothing to halve"),
        ],
        (3, 1, 2),
    )
    assert ctx.calls == [
        *[("undo", "take-back"), ("step", "price"), ("sleep", "cool-off")],
        *[("wait_for", "approval"), ("run", "who"), ("run_all", "halves")],
    ]
    assert ctx.undo_jobs == [Enqueued("halve", {"n": 8}, {"priority": 1})]
    assert ctx.reports == [(0.5, None)]
    assert (ran.count("price"), ran.count("top")) == (1, 7 if is_job else 1)


async def test_a_caught_error_takes_the_same_branch_at_each_replay_and_an_uncaught_one_is_run_again():
    tries, keys = [], []

    @flow
    async def pay(ctx):
        def charge(card):
            tries.append(card)
            keys.append(ctx.step_key)
            if card == "first" or tries.count(card) == 1:
                raise ConnectionError(f"{card} is declined")

        try:
            await ctx.step("first", charge, "first")
        except StepFailed as error:
            await ctx.step("second", charge, "second")
            return error.step, error.error_type, error.error

    ctx = TestContext()
    with pytest.raises(
        StepFailed, match='step "second" raised ConnectionError: second is declined'
    ) as raised:
        await pay(ctx)
    assert isinstance(raised.value.__cause__, ConnectionError)
    assert await pay(ctx) == ("first", "ConnectionError", "first is declined")
    assert tries == ["first", "second", "second"]
    assert keys[0] != keys[1] == keys[2]


@pytest.mark.parametrize("error", [Fail("no"), Skip("no"), Snooze("1h")])
async def test_fail_skip_and_snooze_keep_their_meaning_in_a_step(error):
    def refuse():
        raise error

    with pytest.raises(type(error)):
        await flow(lambda ctx: ctx.step("refuse", refuse))(TestContext())


@pytest.mark.parametrize("base", [Fail, Skip])
async def test_a_replay_raises_the_subclass_of_fail_or_skip_that_was_caught(base):
    class Declined(base):
        def __init__(self, *, code):
            super().__init__(f"code {code}")

    def charge():
        raise Declined(code=51)

    @flow
    async def pay(ctx):
        try:
            await ctx.step("card", charge)
        except Declined as error:
            return await ctx.step("on-account", lambda: "billed"), str(error)

    assert await pay(TestContext()) == ("billed", "code 51")


async def test_a_timeout_around_a_step_is_raised_again_by_a_replay():
    @flow
    async def impatient(ctx):
        try:
            async with asyncio.timeout(0.01):
                await ctx.step("slow", asyncio.Event().wait)
        except TimeoutError:
            return await ctx.step("other", lambda: "gave up")

    assert await impatient(TestContext()) == "gave up"


async def in_a_timeout(call):
    async with asyncio.timeout(60):
        await call


@pytest.mark.parametrize("limited", [in_a_timeout, lambda call: asyncio.wait_for(call, 60)])
async def test_a_timeout_of_asyncio_is_refused_around_a_wait_and_nowhere_else(limited):
    @flow
    async def patient(ctx):
        await limited(ctx.step("quick", int))
        async with asyncio.timeout(None):
            await ctx.sleep("nap", "1h")

    await limited(patient(TestContext()))
    for wait in (
        lambda ctx: ctx.sleep("nap", "1h"),
        lambda ctx: ctx.wait_for("go"),
        lambda ctx: ctx.run("half", halve.prepare(2)),
    ):
        with pytest.raises(Fail, match="cannot limit a durable wait"):
            await flow(lambda ctx, *, wait=wait: limited(wait(ctx)))(TestContext(signals={"go": 1}))


@pytest.mark.parametrize("delay", ["1h30m", "1.5s", 0, datetime(2030, 1, 31, 9, tzinfo=UTC)])
@pytest.mark.parametrize("hold_limit", [False, True])
async def test_a_caught_snooze_is_replayed_as_itself_and_cannot_snooze_the_flow_for_ever(delay, hold_limit):
    def call_provider():
        raise Snooze(delay, hold_limit=hold_limit)

    @flow
    async def sync(ctx, raises: bool):
        try:
            await ctx.step("call", call_provider)
        except Snooze as snooze:
            await ctx.sleep("wait", snooze.delay)
            if raises:
                raise
            return snooze.delay, snooze.hold_limit

    assert await sync(TestContext(), False) == (Snooze(delay).delay, hold_limit)
    with pytest.raises(Fail, match="would snooze for ever"):
        await sync(TestContext(), True)


async def test_signals_come_in_order_and_a_timeout_takes_none():
    @flow
    async def tally(ctx):
        heard = []
        with suppress(TimeoutError):
            heard.append(await ctx.wait_for("veto", timeout="1h"))
        while (signal := await ctx.wait_for(["vote", "close"], int))[0] == "vote":
            heard.append(signal[1])
        return heard

    assert await tally(TestContext(signals=[("vote", 1), ("vote", 2), ("close", 0), ("vote", 3)])) == [1, 2]
    with pytest.raises(Invalid, match='would wait for ever for the signal "vote or close"'):
        await tally(TestContext(signals={"vote": 1}))
    with pytest.raises(Invalid, match='the signal "vote" does not fit'):
        await tally(TestContext(signals={"vote": "aye"}))


async def test_children_may_be_none_or_more_than_a_page_and_run_raises_for_one_that_fails():
    @flow
    async def parent(ctx, n: int):
        async def jobs():
            for each in range(n):
                yield halve.prepare(2 * each + 2)

        assert [each.result async for each in await ctx.run_all("all", jobs())] == list(range(1, n + 1))
        await ctx.run("one", halve.prepare(1))

    for n in (0, 1_001):
        with pytest.raises(JobFailed, match="ValueError: 1 is odd"):
            await parent(TestContext(), n)


async def twice(ctx):
    for _ in range(2):
        await ctx.step("same", int)


async def nested(ctx):
    async def outer():
        await ctx.sleep("inner", "1s")

    await ctx.step("outer", outer)


async def at_once(ctx):
    await asyncio.gather(ctx.step("a", asyncio.sleep, 0), ctx.step("b", asyncio.sleep, 0))


async def at_once_with_no_pause(ctx):
    await asyncio.gather(ctx.sleep("a", "1s"), ctx.sleep("b", "1s"), return_exceptions=True)


async def swallows(ctx):
    with suppress(BaseException):
        await ctx.sleep("nap", "1s")


async def calls_while_unwound(ctx):
    try:
        await ctx.sleep("nap", "1s")
    finally:
        await ctx.step("tidy", int)


async def enqueues_before(ctx):
    await halve.enqueue(2)
    await ctx.step("a", int)


async def enqueues_after(ctx):
    await ctx.step("a", int)
    with suppress(Exception):
        await halve.enqueue(2)


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (twice, "an earlier call has this name"),
        (nested, "none inside a step"),
        (at_once, "one durable call at a time"),
        (at_once_with_no_pause, "one durable call at a time"),
        (swallows, "caught the BaseException"),
        (calls_while_unwound, "while it was being unwound"),
        (enqueues_before, "inside a ctx.step"),
        (enqueues_after, "inside a ctx.step"),
        (lambda ctx: ctx.step("a", asyncio.sleep(0)), "without calling it"),
        (lambda ctx: ctx.step_sync("a", asyncio.sleep, 0), "takes a plain function"),
        (lambda ctx: ctx.step("a", lambda: "x" * 300_000), "256 KiB"),
        (lambda ctx: ctx.step("a", lambda: object()), "its result"),
        (lambda ctx: ctx.step("", int), "its name"),
        (lambda ctx: ctx.step(7, int), "its name"),
        (lambda ctx: ctx.step("\ud800", int), "its name"),
        (lambda ctx: ctx.sleep("a", "soon"), "soon"),
        (lambda ctx: ctx.sleep("a", date(2030, 1, 1)), "duration"),
        (lambda ctx: ctx.wait_for("a/b"), "without /"),
        (lambda ctx: ctx.wait_for([]), "1 to 20 signals"),
        (lambda ctx: ctx.wait_for("a", "2 days"), "write timeout='2 days'"),
        (lambda ctx: ctx.wait_for("a", 60), "write timeout=60"),
        (lambda ctx: ctx.step("a", halve, 2), r"use ctx.run with halve.prepare"),
        (lambda ctx: ctx.run("a", halve), "prepare"),
        (lambda ctx: ctx.run("a", halve, 1), r"too many .* like ctx.run\(.*prepare"),
        (lambda ctx: ctx.sleep("1s"), r'missing .* like ctx.sleep\("cool-off", "1h"\)'),
        (lambda ctx: ctx.sleep_sync("1s"), r"like ctx.sleep_sync\("),
        (lambda ctx: ctx.run_all("a", halve.prepare(2)), "a list or a generator"),
        (lambda ctx: ctx.run("a", halve.options(conn=object()).prepare(2)), "leave out `conn`"),
    ],
)
async def test_a_misuse_fails_the_job_and_shows_the_right_way(handler, message):
    with recording(app), pytest.raises(Fail, match=message):
        await flow(handler)(TestContext())


async def test_a_wait_that_is_not_awaited_fails_as_it_does_in_an_executor():
    async def forgets(ctx):
        ctx.wait_for("approval")
        return "paid"

    with pytest.warns(RuntimeWarning), pytest.raises(Fail, match="wait_for was not awaited"):
        await flow(forgets)(TestContext())


async def test_a_step_may_enqueue_and_does_so_once():
    @flow
    async def notify(ctx):
        async def send() -> int:
            return (await halve.enqueue(2)).id

        await ctx.step("send", send)
        await ctx.sleep("nap", "1s")

    with recording(app) as jobs:
        await notify(TestContext())
    assert len(jobs) == 1


async def test_a_name_that_differs_between_replays_shows_up():
    with pytest.raises(Invalid, match="held as changed: its code has reached the new step"):
        await flow(lambda ctx: ctx.step(secrets.token_hex(), int))(TestContext())


async def test_a_childs_result_that_does_not_fit_its_annotation_holds_the_flow():
    @flow
    def liar(ctx) -> int:
        return "seven"

    for parent in (
        lambda ctx: ctx.run_sync("one", liar.prepare()),
        lambda ctx: list(ctx.run_all_sync("all", [liar.prepare()])),
    ):
        with pytest.raises(Invalid, match=r"held as changed: .* no longer fits"):
            flow(parent)(TestContext())


async def test_a_context_serves_handlers_that_call_each_other_and_several_jobs_in_a_row():
    inner = flow(lambda ctx, n: ctx.step("inner", abs, n))
    outer, ctx = flow(lambda ctx, n: inner(ctx, n)), TestContext()
    assert [await outer(ctx, -1), await outer(ctx, -2)] == [1, 2]
    assert await halve(MagicMock(), 4) == 2
