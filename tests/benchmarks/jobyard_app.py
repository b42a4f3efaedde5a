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


async def _step(number: int) -> int:
    starts.note(number)
    return number


@app.job()
async def in_steps(ctx: Context, first: int, steps: int) -> int:
    return sum([await ctx.step(f"step {number}", _step, number) for number in range(first, first + steps)])


@app.job()
async def sleeper(ctx: Context) -> None:
    await ctx.sleep("nap", "30 days")


@app.job()
async def child(ctx: Context, number: int) -> int:
    return number


@app.job()
async def with_children(ctx: Context, children: int) -> int:
    """Returns how many results came in their places."""
    in_order = 0
    async for outcome in await ctx.run_all("all", (child.prepare(number) for number in range(children))):
        in_order += outcome.result == in_order
    return in_order
