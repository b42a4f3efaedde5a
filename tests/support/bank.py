"""An app whose handlers use threads. They talk through the shop's files."""

import asyncio
import logging
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from jobyard import App, Context
from tests.support.shop import is_released, mark

log = logging.getLogger("bank")
app = App("bank")
pool = ThreadPoolExecutor(2)

THREADS = min(32, os.cpu_count() + 4)


def wait_for(name):
    while not is_released(name):
        time.sleep(0.02)


@app.job
async def book(ctx: Context, text: str = "") -> int:
    return await asyncio.to_thread(lambda: 1)


@app.job
async def settle(ctx: Context) -> int:
    def await_booking():
        mark("settle")
        wait_for("settle")
        return book.enqueue_sync().result_sync()

    return sum(await asyncio.gather(*(asyncio.to_thread(await_booking) for _ in range(THREADS + 2))))


def _speak(text, after=None):
    if after:
        wait_for(after)
    log.info(text)
    book.options(delay="1h").enqueue_sync(text)
    mark("spoken")


@app.job
def leave_threads(ctx: Context) -> int:
    threading.Thread(target=_speak, args=("left thread", "left"), daemon=True).start()
    pool.submit(_speak, "left work", "left")
    pool.submit(_speak, "first pool").result()
    return os.getpid()


@app.job
def use_threads(ctx: Context) -> int:
    thread = threading.Thread(target=lambda: pool.submit(_speak, "second pool").result() or _speak("thread"))
    thread.start()
    thread.join()
    wait_for("use_threads")
    return os.getpid()


@app.job
def statement(ctx: Context, size: int) -> str:
    mark("statement")
    wait_for("statement")
    mark("returning")
    return "x" * size


@app.job
async def block_loop(ctx: Context) -> None:
    mark("block_loop")
    wait_for("block_loop")


@app.job(attempts=1)
async def use_own_pool(ctx: Context) -> None:
    def work():
        _speak("own pool")
        book.enqueue_sync("awaited").result_sync()
        mark("own_pool")
        wait_for("own_pool")

    await asyncio.get_running_loop().run_in_executor(pool, work)
