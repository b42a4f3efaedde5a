"""An app whose handlers are wrapped, print, configure logging and start processes, as ordinary code does."""

import asyncio
import atexit
import ctypes
import functools
import json
import logging
import logging.config
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path

from jobyard import App, Context, Fail, Skip, Snooze
from tests.support.shop import mark

log = logging.getLogger("workshop")
kept = []
customer = ContextVar("customer", default="unset")

if os.environ.get("WORKSHOP_CONFIGURES_LOGGING"):
    logging.config.dictConfig(
        {
            "version": 1,
            "formatters": {"own": {"format": "OWN %(message)s"}},
            "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "own"}},
            "root": {"level": "WARNING", "handlers": ["console"]},
            "loggers": {"noisy": {"level": "ERROR"}, "apart": {"propagate": False}},
        }
    )


async def set_up():
    await asyncio.sleep(0)
    atexit.register(mark, "exits")
    return f"process {os.getpid()}"


@asynccontextmanager
async def lifespan():
    if os.environ.get("WORKSHOP_ENQUEUES_AT_START"):
        mark("enqueued_at_start", (await show_state.enqueue()).id)
    customer.set("from the lifespan")
    yield "lifespan"


def hear(ctx, error, final):
    log.info("heard")
    facts = {"id": ctx.job_id, "args": ctx.args, "labels": ctx.labels, "error": repr(error), "final": final}
    mark("failures", json.dumps(facts))
    match ctx.labels.get("hook"):
        case "raises":
            raise ValueError("secret".upper())
        case "dies":
            os._exit(5)
        case "hangs":
            time.sleep(600)


async def hear_async(ctx, error, final):
    await asyncio.sleep(0)
    hear(ctx, error, final)


app = App(
    "workshop",
    on_process_start=set_up,
    lifespan=lifespan,
    on_failure=hear_async if os.environ.get("WORKSHOP_HEARS_ASYNC") else hear,
)
once = {"attempts": 1}


async def start(yard, *options, **variables):
    yard.push_async_callback(app.close)
    return await yard.executor(*options, target="tests.support.workshop:app", **variables)


@app.job
async def set_customer(ctx: Context) -> None:
    mark("customers", customer.get())
    customer.set(f"from job {ctx.job_id}")


async def work(ctx: Context) -> str:
    await asyncio.sleep(0)
    return f"ran with {ctx.state}"


async def wait_for_ever(ctx: Context) -> None:
    try:
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(0)
        mark("finally", ctx.job_id)


def generate(ctx: Context):
    yield


class Worker:
    async def __call__(self, ctx: Context) -> str:
        return await work(ctx)


def wrapped(function, call):
    return functools.wraps(function)(lambda *args, **kwargs: call(function(*args, **kwargs)))


def without_wraps(function):
    def wrapper(ctx: Context) -> None:
        function(ctx)

    return wrapper


def async_wrapped(function, call):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return call(function(*args, **kwargs))

    return wrapper


for name, handler in {
    "passed_on": wrapped(work, lambda made: made),
    "passed_on_async": async_wrapped(work, lambda made: made),
    "own_loop": wrapped(work, asyncio.run),
    "object": Worker(),
    "partial": functools.partial(Worker()),
    "dropped": wrapped(work, lambda _: None),
    "dropped_async": async_wrapped(work, lambda _: None),
    "dropped_without_wraps": without_wraps(work),
    "kept": wrapped(work, kept.append),
    "wrapped_generator": wrapped(generate, lambda made: made),
    "wrapped_wait": wrapped(wait_for_ever, lambda made: made),
}.items():
    app.job(name=name, **once)(handler)


@app.job
def show_state(ctx: Context) -> str:
    return ctx.state


@app.job(**once)
async def raise_in_group(ctx: Context, kinds: list[str], until: datetime | None = None) -> None:
    made = {
        "fail": Fail("card declined"),
        "skip": Skip("shipped"),
        "snooze": Snooze(until or "1h"),
        "brief": Snooze("1m", hold_limit=True),
        "value": ValueError("no stock"),
        "key": KeyError("sku"),
    }

    async def throw(kind):
        raise made[kind]

    async def nested(kind):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(throw(kind))

    async with asyncio.TaskGroup() as tasks:
        for kind in kinds:
            tasks.create_task(throw(kind) if len(kinds) > 1 else nested(kind))


@app.job(**once)
async def exhaust(ctx: Context, own_pool: bool) -> None:
    await asyncio.get_running_loop().run_in_executor(
        ThreadPoolExecutor() if own_pool else None, next, iter(())
    )


def _wander():
    found = [str(Path.cwd()), os.umask(0o067), *map(os.environ.get, ("WORKSHOP_NEW", "HOME", "PATH"))]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
    os.environ.update(WORKSHOP_NEW="set", HOME="/nowhere")
    del os.environ["PATH"]
    return found


@app.job(**once)
async def wander(ctx: Context) -> list:
    return _wander()


@app.job(**once)
def wander_plain(ctx: Context) -> list:
    return _wander()


def _talk(reconfigure):
    if reconfigure:
        logging.basicConfig(force=True, level=logging.ERROR)
    log.debug("detail")
    log.info("note")
    logging.getLogger("made_later").warning("warning")
    logging.getLogger("noisy").warning("noise")
    logging.getLogger("apart").info("apart")
    print("printed", "grüße\nsecond line")
    sys.stdout.buffer.write(b"bytes \xff\n")
    print("unfinished", end="", file=sys.stderr)


@app.job
async def talk(ctx: Context, reconfigure: bool = False) -> None:
    _talk(reconfigure)


@app.job
def talk_plain(ctx: Context, reconfigure: bool = False) -> None:
    _talk(reconfigure)


@app.job(**once)
async def shell_out(ctx: Context, how: str) -> None:
    # The process to be killed is the shell's child.
    command = f"sleep 600 & echo $! >> $SHOP_FOLDER/{how}.marks; wait"
    if how == "thread":
        await asyncio.to_thread(subprocess.run, command, shell=True)
        return
    if how == "exec":
        process = await asyncio.create_subprocess_exec("sh", "-c", command)
    else:
        process = await asyncio.create_subprocess_shell(command)
    try:
        if how != "left":
            await process.wait()
    finally:
        if how == "orphaned":
            process.kill()
        if how == "awaited":
            await process.wait()


@app.job(**once)
def linger(ctx: Context, how: str = "sleeps") -> None:
    swallowed = BaseException if how == "resists" else Exception
    try:
        mark(f"linger-{ctx.job_id}")
        while True:
            try:
                if how == "logs":
                    log.info("x" * 60_000)
                elif how == "holds_the_lock":
                    ctypes.PyDLL(None).sleep(600)
                else:
                    time.sleep(600)
            except swallowed:
                pass
    finally:
        mark("finally", ctx.job_id)
        print("cleaned up")


@app.job
def grow(ctx: Context, mebibytes: int = 0) -> int:
    kept.append(b"x" * (mebibytes << 20))
    return os.getpid()


def _go_wrong(how):
    match how:
        case "die":
            os._exit(7)
        case "result":
            return object()
        case "fine":
            return None
    raise {"error": ValueError("no"), "fail": Fail("no"), "skip": Skip(), "snooze": Snooze("1h")}[how]


@app.job(attempts=2, backoff=0)
async def go_wrong(ctx: Context, how: str) -> object:
    return await asyncio.sleep(600) if how == "slow" else _go_wrong(how)


@app.job(attempts=2, backoff=0)
def go_wrong_plain(ctx: Context, how: str) -> object:
    return time.sleep(600) if how == "slow" else _go_wrong(how)
