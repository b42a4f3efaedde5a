"""A Jobyard app whose handlers do nothing, or only sleep."""

from jobyard import App, Context
from tests.benchmarks.spans import SpanNotes
from tests.benchmarks.starts import StartNotes, append_start, wait_for_pool

app = App("bench")
ledger = app.queue("ledger")
starts, spans = StartNotes(), SpanNotes()


@app.job()
async def nothing(ctx: Context, number: int = 0) -> None:
    starts.note(ctx.job_id)


@app.job()
def plain(ctx: Context, number: int = 0) -> None:
    wait_for_pool(8)
    append_start(ctx.job_id)


@app.job()
async def sleep(ctx: Context, milliseconds: int) -> None:
    await spans.sleep(ctx.job_id, milliseconds)


@app.job()
async def arrival(ctx: Context, due: float) -> None:
    spans.note(ctx.job_id, due)


@app.job()
async def import_row(ctx: Context, account: str = "", cents: int = 0, note: str = "") -> None: ...
