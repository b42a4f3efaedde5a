"""A DBOS process that runs flows whose steps do nothing."""

import asyncio
import os
import signal
import sys
import threading
from typing import Any

import uvloop
from dbos import DBOS

from tests.benchmarks.starts import StartNotes

starts = StartNotes()
# Jobyard's flows are stored before the clock starts, so these wait until all of them are.
all_stored, all_stored_async = threading.Event(), asyncio.Event()


@DBOS.step()
def step(number: int) -> int:
    starts.note(number)
    return number


@DBOS.workflow()
def flow(first: int, steps: int) -> int:
    all_stored.wait()
    return sum(step(number) for number in range(first, first + steps))


@DBOS.step()
async def async_step(number: int) -> int:
    starts.note(number)
    return number


@DBOS.workflow()
async def async_flow(first: int, steps: int) -> int:
    await all_stored_async.wait()
    return sum([await async_step(number) for number in range(first, first + steps)])


def _tuned(threads: int) -> dict[str, Any]:
    """By default each flow gets a thread, and each of a step's two queries is preceded by a ping."""
    return {"max_executor_threads": threads, "db_engine_kwargs": {"pool_pre_ping": False}}


async def _run_as_coroutines(flows: int, steps: int) -> None:
    for number in range(flows):
        await DBOS.start_workflow_async(async_flow, number * steps, steps)
    all_stored_async.set()
    await asyncio.Future()


def work(url: str, flows: int, steps: int, threads: int, style: str) -> None:
    """With 0 threads, every setting is the default. Flows are started directly, since a queue polls."""
    settings = _tuned(threads) if threads else {}
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "WARNING", **settings})
    DBOS.launch()
    if style == "async":
        uvloop.run(_run_as_coroutines(flows, steps))
    else:
        for number in range(flows):
            DBOS.start_workflow(flow, number * steps, steps)
        all_stored.set()
        signal.pause()


if __name__ == "__main__":
    flows, steps, threads = map(int, sys.argv[1:4])
    work(os.environ["BENCH_DATABASE_URL"], flows, steps, threads, sys.argv[4])
