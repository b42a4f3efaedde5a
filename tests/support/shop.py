"""The app that most tests run. Its handlers leave marks in files, and wait for files that release them."""

import asyncio
import ctypes
import enum
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec

from jobyard import App, Context, Fail, Skip, Snooze

log = logging.getLogger("shop")


def mark(name, text=None):
    with Path(os.environ["SHOP_FOLDER"], f"{name}.marks").open("a") as file:
        file.write(f"{os.getpid() if text is None else text}\n")


def is_released(name):
    return Path(os.environ["SHOP_FOLDER"], f"{name}.released").exists()


@contextmanager
def watch(ctx):
    try:
        yield
    except BaseException as error:
        mark("middleware", f"{ctx.job_id} {os.getpid()} {type(error).__name__}")
        raise


@asynccontextmanager
async def lifespan():
    yield {"opened_in": os.getpid()}
    mark("lifespan_ended")


app = App("shop", on_process_start=lambda: mark("process_start"), middleware=[watch], lifespan=lifespan)


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    price: Decimal
    shipped: datetime | None = None


class Order(msgspec.Struct):
    id: UUID
    at: datetime
    colour: Colour
    scan: bytes
    lines: list[Line]


@app.job
async def echo(ctx: Context, value: Any = None) -> Any:
    return value


@app.job
def echo_plain(ctx: Context, value: Any = None) -> Any:
    return value


@app.job
async def add(ctx: Context, a: int, b: int = 1) -> int:
    return a + b


@app.job
async def copy_order(ctx: Context, order: Order) -> Order:
    assert isinstance(order.lines[0].price, Decimal)
    return order


@app.job
async def count(ctx: Context, name: str, seconds: float = 0) -> None:
    mark(name, ctx.job_id)
    await asyncio.sleep(seconds)


@app.job
async def describe(ctx: Context) -> dict[str, Any]:
    return {
        name: getattr(ctx, name)
        for name in ("job_id", "type", "attempt", "attempts", "tenant", "slots", "state")
    }


@app.job
def where(ctx: Context) -> int:
    return os.getpid()


@app.job(backoff=0)
async def hold(ctx: Context, name: str, stubborn: bool = False) -> str:
    mark(name)
    ctx.progress(0.5, "holding")
    while not is_released(name):
        if ctx.stopping:
            mark(f"{name}-stopping")
        try:
            await asyncio.sleep(0.02)
        except asyncio.CancelledError:
            if not stubborn:
                raise
            mark(f"{name}-resisted")
    return name


@app.job(backoff=0)
def hold_plain(ctx: Context, name: str, with_child: bool = False) -> str:
    if with_child:
        mark(f"{name}-child", subprocess.Popen(["sleep", "600"]).pid)
    mark(name)
    ctx.progress(0.5, "holding")
    while not is_released(name):
        if ctx.stopping:
            mark(f"{name}-stopping")
        time.sleep(0.02)
    return name


@app.job
async def block_loop(ctx: Context, seconds: int) -> None:
    mark("block_loop")
    # PyDLL keeps the interpreter's lock, so no other thread of this process runs either.
    ctypes.PyDLL(None).sleep(seconds)


@app.job
async def sleep_in_loop(ctx: Context, after: str | None = None) -> None:
    while after and not Path(os.environ["SHOP_FOLDER"], f"{after}.marks").exists():
        await asyncio.sleep(0.01)
    mark("sleep_in_loop")
    while not is_released("sleep_in_loop"):
        time.sleep(0.02)


def _terminate_a_fork():
    forking = multiprocessing.get_context("fork")
    is_up = forking.Event()
    process = forking.Process(target=lambda: (is_up.set(), time.sleep(60)))
    process.start()
    is_up.wait()
    process.terminate()
    process.join(10)
    return process.exitcode


def _misbehave(how):
    match how:
        case "exit":
            sys.exit(3)
        case "die":
            os._exit(7)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "nan":
            return [float("nan")]
        case "huge":
            return "x" * 2_000_000
        case "surrogate":
            return "\ud800"
        case "raw":
            return msgspec.Raw(b'{"total": NaN}')
        case "object":
            return object()
        case "fork":
            return _terminate_a_fork()
        case "close_stdout":
            return sys.stdout.close()
        case "result_sync":
            return echo.enqueue_sync().result_sync(10)
    raise {
        "error": ValueError("out of stock"),
        "odd_text": ValueError("nul \0 lone \ud800 grüße"),
        "long": ValueError("x" * 3_000_000),
        "interrupt": KeyboardInterrupt(),
        "cancelled": asyncio.CancelledError(),
        "fail": Fail("card declined"),
        "skip": Skip("already shipped"),
    }[how]


@app.job(attempts=2, backoff=0)
async def misbehave(ctx: Context, how: str, in_a_task: bool = False) -> Any:
    async def work():
        return _misbehave(how)

    return await (asyncio.create_task(work()) if in_a_task else work())


@app.job(attempts=2, backoff=0)
def misbehave_plain(ctx: Context, how: str) -> Any:
    return _misbehave(how)


@app.job(attempts=1)
async def doze(ctx: Context, times: int) -> int:
    mark("doze")
    if len(Path(os.environ["SHOP_FOLDER"], "doze.marks").read_text().split()) <= times:
        raise Snooze("50ms")
    return ctx.attempt


def _chatter(lines, size):
    for number in range(lines):
        log.info("%d %s", number, "x" * size)
    log.warning("nul \0 lone \ud800 grüße")


@app.job
async def chatter(ctx: Context, lines: int, size: int = 0) -> None:
    _chatter(lines, size)


@app.job
def chatter_plain(ctx: Context, lines: int, size: int = 0) -> None:
    _chatter(lines, size)


@app.job
async def fill_result(ctx: Context, size: int) -> str:
    return "x" * size


@app.job
async def spawn(ctx: Context) -> int:
    return (await echo.enqueue()).id


@app.job
def spawn_plain(ctx: Context) -> int:
    return echo.enqueue_sync().id


@app.job(attempts=1)
async def use_threads(ctx: Context, secret: str) -> None:
    async def stray():
        int(secret)

    def work():
        log.info("paying %s", secret)
        while not is_released("thread"):
            time.sleep(0.02)
        mark("thread")

    asyncio.create_task(stray())  # noqa: RUF006
    await asyncio.get_running_loop().run_in_executor(None, work)


ledger = app.queue("ledger", block_on_failure=True)
mail = app.queue("mail")


@app.job(queue=ledger, key_field="account")
async def post(ctx: Context, account: str | int) -> None: ...


@app.job(queue=mail)
async def send(ctx: Context) -> None: ...


@app.job(queue=mail)
async def await_in_lane(ctx: Context, key: str, tenant: str | None = None) -> None:
    await (await send.options(key=key, tenant=tenant or ctx.tenant).enqueue()).result()


@app.job
async def descend(ctx: Context, depth: int) -> int:
    jobs = [await descend_plain.enqueue(depth - 1) for _ in range(2 if depth else 0)]
    return 1 + sum(await asyncio.gather(*(job.result() for job in jobs)))


@app.job
def descend_plain(ctx: Context, depth: int) -> int:
    return 1 + (descend.enqueue_sync(depth - 1).result_sync() if depth else 0)


@app.job(slots=3)
async def export(ctx: Context) -> int:
    mark("export")
    return ctx.slots


@app.job(slots=0)
async def poll(ctx: Context) -> int:
    return ctx.slots


@app.job
def leave_more(ctx: Context) -> None:
    if not is_released("more"):
        ctx.more()


@app.job(on_lost="fail")
async def charge(ctx: Context) -> None: ...


@app.job(on_lost="hold")
async def transfer(ctx: Context) -> None: ...


@app.job(cancelable=False, priority="low")
async def print_labels(ctx: Context) -> None: ...


@app.job(system=True)
async def vacuum(ctx: Context) -> None: ...
