"""The app that a trial runs."""

import asyncio
import hashlib

from jobyard import App, Context

app = App("shop")


@app.job()
async def wait(ctx: Context, seconds: int) -> None:
    for second in range(seconds):
        ctx.progress(second / seconds, f"{seconds - second} s to go")
        await asyncio.sleep(1)


@app.job()
def checksum(ctx: Context, text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@app.task(every="1m")
async def keep_busy(ctx: Context) -> None:
    await wait.enqueue(seconds=10)
