"""The part of the app under test that release 0.1.0 can run too. Each handler notes its start and its end."""

import asyncio
import time

from jobyard import App, Context, Fail
from tests.chaos.diary import noted, own_path
from tests.chaos.orders import Invoice, Order, fingerprint

CONCURRENCY = 2
RATE_STARTS, RATE_SECONDS = 20, 1
INTERVAL_SECONDS = 1
INTERVAL_TASKS = ("sweep", "poll", "sync")
CRON_TASK = "minutely"

app = App("chaos")


async def work(ctx: Context, seconds: float = 0) -> str:
    with noted(ctx) as run:
        await asyncio.sleep(seconds)
        return run


app.job(name="plain")(work)
app.job(name="probe", priority=0)(work)
app.job(name="charge", on_lost="fail")(work)
app.job(name="entry", queue=app.queue("ledger"), priority="high")(work)
app.job(name="metered", limit=app.limit("meter", rate=f"{RATE_STARTS}/{RATE_SECONDS}s"))(work)
app.task(name=CRON_TASK, cron="* * * * *", priority="high")(work)
for name in INTERVAL_TASKS:
    app.task(name=name, every=f"{INTERVAL_SECONDS}s", priority="high", auto_pause=False)(work)


@app.job
async def invoice(ctx: Context, order: Order, seconds: float = 0) -> Invoice:
    with noted(ctx, fingerprint(order)) as run:
        await asyncio.sleep(seconds)
        return Invoice(run, order)


# Or each backlog would start dozens of processes.
@app.job(concurrency=3)
def print_invoice(ctx: Context, order: Order) -> Invoice:
    with noted(ctx, fingerprint(order)) as run:
        return Invoice(run, order)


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


def _is_released(ctx):
    diary = own_path()
    return any(diary.with_name(f"{ctx.job_id}.{where}").exists() for where in (diary.stem, "all"))


@app.job(priority=0)
async def witness(ctx: Context) -> str:
    """Runs until a file tells it to end, on this server or on all. So a fault is sure to meet it."""
    with noted(ctx) as run:
        while not _is_released(ctx):
            await asyncio.sleep(0.02)
        return run


@app.job(priority=0)
def def_witness(ctx: Context) -> str:
    with noted(ctx) as run:
        while not _is_released(ctx):
            time.sleep(0.02)
        return run
