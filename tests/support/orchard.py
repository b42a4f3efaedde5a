"""An app whose handlers await other jobs. They talk through the shop's files."""

import asyncio
from pathlib import Path

from jobyard import App, Context, Deadlock
from tests.support.shop import is_released, mark

app = App("orchard")
rows = app.queue("rows")


@app.job
async def weigh(ctx: Context) -> int:
    return 1


@app.job
async def grow(ctx: Context, depth: int) -> None:
    if depth:
        halves = [await grow.enqueue(depth - 1) for _ in range(2)]
        await (await weigh.options(depends_on=halves).enqueue()).result()


@app.job
async def graft(ctx: Context, depth: int) -> None:
    """It awaits a job that is behind one of its own type, in a lane."""
    if depth:
        in_lane = {"queue": "rows", "key": str(depth)}
        await graft.options(**in_lane).enqueue(depth - 1)
        await (await weigh.options(**in_lane).enqueue()).result()


@app.job
async def ping(ctx: Context, depth: int) -> None:
    if depth:
        await (await pong.enqueue(depth - 1)).result()


@app.job
async def pong(ctx: Context, depth: int) -> None:
    await (await ping.enqueue(depth)).result()


@app.job
def pick(ctx: Context, mebibytes: int = 0) -> int:
    ballast = b"x" * (mebibytes << 20)
    weighed = weigh.enqueue_sync()
    mark("pick")
    return weighed.result_sync() + len(ballast)


@app.job
async def sort(ctx: Context) -> None:
    await (await weigh.enqueue()).result()


@app.job
async def harvest(ctx: Context, count: int) -> None:
    jobs = [await sort.enqueue() for _ in range(count)]
    await asyncio.gather(*(job.result() for job in jobs))


@app.job(attempts=1)
async def await_told(ctx: Context, file: str | None = None) -> str:
    """Awaits the job whose type and id the test writes to the file."""
    while file and not is_released(Path(file).name):
        await asyncio.sleep(0.02)
    try:
        return await _told(file).result() if file else "idle"
    except Deadlock as error:
        return str(error)


@app.job(attempts=1)
def await_told_plain(ctx: Context, file: str | None = None) -> str:
    return asyncio.run(await_told(ctx, file))


def _told(file):
    type, job_id = Path(file).read_text().split()
    return app.types[type].job(job_id)
