"""The app under test: all of `old_app`, and what is newer than release 0.1.0."""

import asyncio
import itertools
import secrets
import time

from jobyard import Context, Fail
from tests.chaos.diary import noted, write
from tests.chaos.old_app import app, work

UNDOS = ("first-undo", "second-undo")

part, unpart = (app.job(name=name, priority="high")(work) for name in ("part", "unpart"))


@app.job(priority="high")
async def reindex(ctx: Context, version: int) -> str:
    with noted(ctx, version) as run:
        await asyncio.sleep(0.15)
        return run


def note(ctx, what, name, value="-"):
    """That a flow's step `ran`, or what its handler `got` from a call."""
    write(".flows", ctx.job_id, what, name, value, time.time())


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
