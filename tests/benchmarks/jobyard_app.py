"""A Jobyard app with one handler that does nothing."""

from jobyard import App, Context
from tests.benchmarks.starts import StartNotes

app = App("bench")
starts = StartNotes()


@app.job()
async def nothing(ctx: Context) -> None:
    starts.note(ctx.job_id)
