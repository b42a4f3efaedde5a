"""A Jobyard app whose handlers do nothing."""

from jobyard import App, Context
from tests.benchmarks.soak_notes import SoakNotes
from tests.benchmarks.starts import StartNotes, append_start, wait_for_pool

app = App("bench")
ledger = app.queue("ledger")
starts, soak_notes = StartNotes(), SoakNotes()


@app.job()
async def nothing(ctx: Context, number: int = 0) -> None:
    starts.note(ctx.job_id)


@app.job()
def plain(ctx: Context, number: int = 0) -> None:
    wait_for_pool(8)
    append_start(ctx.job_id)


@app.job()
async def arrival(ctx: Context, tick: int) -> None:
    soak_notes.note(ctx.job_id, tick)


@app.job()
async def end_soak(ctx: Context) -> None:
    soak_notes.write()


@app.job()
async def import_row(ctx: Context, account: str = "", cents: int = 0, note: str = "") -> None: ...
