"""A Jobyard app whose handlers do nothing."""

from jobyard import App, Context
from tests.benchmarks.starts import StartNotes

app = App("bench")
ledger = app.queue("ledger")
starts = StartNotes()


@app.job()
async def nothing(ctx: Context) -> None:
    starts.note(ctx.job_id)


@app.job()
async def import_row(ctx: Context, account: str = "", cents: int = 0, note: str = "") -> None: ...
