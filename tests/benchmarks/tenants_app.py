"""An app whose limits and quota count every job, and hold none back."""

from jobyard import App, Context
from tests.benchmarks.starts import StartNotes

PLENTY = 10_000_000

app = App("bench", tenant_max_waiting=PLENTY)
starts = StartNotes()


@app.job(limit=app.limit("tenants", rate=f"{PLENTY}/1m", concurrency=PLENTY, per_tenant=True))
async def for_tenant(ctx: Context, host: str) -> None:
    starts.note(ctx.job_id)


@app.job(limit=app.limit("hosts", rate=f"{PLENTY}/1m", concurrency=PLENTY, key_field="host"))
async def for_host(ctx: Context, host: str) -> None:
    starts.note(ctx.job_id)
