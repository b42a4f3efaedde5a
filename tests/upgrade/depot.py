"""An app written for 0.1.0. Both that release and the current code run it."""

import asyncio
import logging
import os
from pathlib import Path
from typing import Any

from jobyard import App, Context, Skip

log = logging.getLogger(__name__)

app = App("depot", version="1.0", cycle="100ms")
app.queue("ledger", block_on_failure=True)
app.queue("metered", rate_limit=1)
hourly = app.limit("hourly", rate="1/1h")


def gate(name: str) -> Path:
    """A gate is open once its file exists."""
    return Path(os.environ["DEPOT_FOLDER"], f"{name}.open")


async def work(ctx: Context, value: Any = None, fails_until: str = "", waits_until: str = "") -> Any:
    """Returns its value. The other two arguments name gates, which the test opens."""
    log.info("attempt %d", ctx.attempt)
    ctx.progress(0.5, "halfway")
    if fails_until and not gate(fails_until).exists():
        raise RuntimeError(f"{fails_until} is shut")
    while waits_until and not gate(waits_until).exists():
        await asyncio.sleep(0.02)
    return value


plain = app.job(name="plain")(work)
parcel = app.job(name="parcel")(work)
app.job(name="tuned")(work)
app.job(name="paused")(work)
app.job(name="patient", backoff="1h")(work)
app.job(name="fragile", on_lost="fail")(work)
app.job(name="limited", limit=hourly)(work)
app.job(name="slow")(work)
app.job(name="alone", concurrency=1)(work)

SLOW_TYPES = {"slow", "alone"}
"""These have an executor of their own, which runs on through the upgrade."""


@app.job
def add(ctx: Context, a: int, b: int) -> int:
    return a + b


@app.job
async def closed(ctx: Context) -> None:
    raise Skip("already done")


@app.task(every="1h")
async def sweep(ctx: Context) -> None: ...


@app.task(cron="0 0 1 1 *", timezone="Europe/Berlin")
async def new_year(ctx: Context) -> None: ...


@app.task(every=0, attempts=1, error_pause="1h")
async def poll(ctx: Context) -> None:
    await work(ctx, fails_until="poll")
