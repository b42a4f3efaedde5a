"""An app with some of everything that the pages show."""

import asyncio

from jobyard import App, Context

app = App("busy")
ledger = app.queue("ledger")


async def work(ctx: Context, order: int = 0, seconds: float = 0) -> None:
    await asyncio.sleep(seconds)


kinds = [app.job(name=f"kind_{number}")(work) for number in range(20)]
post = app.job(name="post", queue=ledger)(work)
limited = app.job(name="limited", tenant_concurrency=1)(work)
metered = app.job(name="metered", limit=app.limit("metered", rate="5/1h", per_tenant=True))(work)
app.task(name="sync", every="1 day")(work)
