"""The app under test. Each handler writes to its server's diary when it begins and ends."""

import asyncio
import itertools
import os
import secrets
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from jobyard import App, Context, Fail
from jobyard.flows.replay import Unwind

CONCURRENCY = 2
RATE_STARTS, RATE_SECONDS = 20, 1
INTERVAL_SECONDS = 1
INTERVAL_TASKS = ("sweep", "poll", "sync")
CRON_TASK = "minutely"
UNDOS = ("first-undo", "second-undo")

app = App("chaos")


@cache
def _diary(suffix=".diary"):
    """Unbuffered, so that a kill loses no line. An executor's children append to the same file."""
    return Path(os.environ["CHAOS_DIARY"]).with_suffix(suffix).open("ab", buffering=0)


@contextmanager
def noted(ctx):
    """Gives a name for this run. Handlers return it, so a job's result says which of its runs counted."""
    run, how = secrets.token_hex(6), "stopped"
    _diary().write(f"{run} began {time.time()} {ctx.job_id}\n".encode())
    try:
        yield run
        how = "returned"
    except Unwind:
        how = "waited"
        raise
    except Exception:
        how = "raised"
        raise
    finally:
        _diary().write(f"{run} {how} {time.time()} {ctx.job_id}\n".encode())


async def work(ctx: Context, seconds: float = 0) -> str:
    with noted(ctx) as run:
        await asyncio.sleep(seconds)
        return run


app.job(name="plain")(work)
app.job(name="probe", priority=0)(work)
app.job(name="charge", on_lost="fail")(work)
app.job(name="entry", queue=app.queue("ledger"), priority="high")(work)
app.job(name="metered", limit=app.limit("meter", rate=f"{RATE_STARTS}/{RATE_SECONDS}s"))(work)
part, unpart = (app.job(name=name, priority="high")(work) for name in ("part", "unpart"))
app.task(name=CRON_TASK, cron="* * * * *", priority="high")(work)
for name in INTERVAL_TASKS:
    app.task(name=name, every=f"{INTERVAL_SECONDS}s", priority="high", auto_pause=False)(work)


@app.job(concurrency=CONCURRENCY, priority="high")
def limited(ctx: Context, seconds: float) -> str:
    with noted(ctx) as run:
        time.sleep(seconds)
        return run


@app.job(backoff="50ms")
async def flaky(ctx: Context, for_good: bool) -> str:
    with noted(ctx) as run:
        if ctx.attempt == 1:
            raise Fail("as planned") if for_good else RuntimeError("as planned")
        return run


@app.job(priority=0)
async def witness(ctx: Context) -> str:
    """Runs until a file tells it to end, on this server or on all. So a fault is sure to meet it."""
    diary = Path(os.environ["CHAOS_DIARY"])
    signs = [diary.with_name(f"{ctx.job_id}.{where}") for where in (diary.stem, "all")]
    with noted(ctx) as run:
        while not any(sign.exists() for sign in signs):
            await asyncio.sleep(0.02)
        return run


def note(ctx, what, name, value="-"):
    """That a flow's step `ran`, or what its handler `got` from a call."""
    _diary(".flows").write(f"{ctx.job_id} {what} {name} {value} {time.time()}\n".encode())


@app.job(priority="high")
async def saga(ctx: Context, for_good: bool) -> str:
    def made(job_type, name):
        return job_type.options(labels={"flow": str(ctx.job_id), "name": name}).prepare(0.02)

    async def step(name: str) -> str:
        note(ctx, "ran", name, value := secrets.token_hex(6))
        await asyncio.sleep(0.05)
        return value

    with noted(ctx) as run:
        for name, undo in zip(("first", "second"), UNDOS, strict=True):
            note(ctx, "got", undo, await ctx.undo(undo, made(unpart, undo)))
            note(ctx, "got", name, await ctx.step(name, step, name))
        await ctx.sleep("nap", "100ms")
        for number in itertools.count():
            name, vote = await ctx.wait_for(["vote", "close"], int)
            note(ctx, "got", f"vote-{number}" if name == "vote" else name, vote)
            if name == "close":
                break
        parts = await ctx.run_all("parts", (made(part, str(number)) for number in range(3)))
        note(ctx, "got", "parts", ",".join([str(each.id) async for each in parts]))
        note(ctx, "got", "last", await ctx.step("last", step, "last"))
        if for_good:
            raise Fail("as planned")
        return run
