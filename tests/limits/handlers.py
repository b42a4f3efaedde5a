"""An app whose handlers take, return and log as much as they are told to."""

import hashlib
import logging
from typing import Any

from jobyard import App, Context

log = logging.getLogger("sizes")


def text_of(size):
    """That many bytes of UTF-8, in about half as many characters."""
    return "é" * (size // 2) + "x" * (size % 2)


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = [value]
    return value


def digest(value):
    return hashlib.sha256(ascii(value).encode()).hexdigest()


async def take(ctx: Context, value: Any = None) -> str:
    return digest(value)


def give_plain(ctx: Context, size: int = 0, depth: int = 0) -> Any:
    return nested(depth) if depth else text_of(size - len('""'))


async def give(ctx: Context, size: int = 0, depth: int = 0) -> Any:
    return give_plain(ctx, size, depth)


def write_plain(ctx: Context, sizes: list[int]) -> None:
    for size in sizes:
        log.info(text_of(size))


async def write(ctx: Context, sizes: list[int]) -> None:
    write_plain(ctx, sizes)


async def hoard(ctx: Context, size: int) -> int:
    return len(bytes(size))


async def keep(ctx: Context, size: int = 0, depth: int = 0, count: int = 1, prefix: str = "step-") -> str:
    """It sleeps after its steps, so what it returns has been replayed."""
    values = [await ctx.step(f"{prefix}{number}", give, ctx, size, depth) for number in range(count)]
    await ctx.sleep("nap", 0)
    return digest(values)


def keep_plain(ctx: Context, size: int = 0, depth: int = 0) -> str:
    value = ctx.step_sync("step", give_plain, ctx, size, depth)
    ctx.sleep_sync("nap", 0)
    return digest([value])


async def echo(ctx: Context, value: str) -> str:
    return value


async def fan_out(ctx: Context, sizes: list[int]) -> str:
    children = (app.types["echo"].prepare(text_of(size - len('""'))) for size in sizes)
    return digest([outcome.result async for outcome in await ctx.run_all("children", children)])


async def listen(ctx: Context, names: list[str], count: int = 1) -> str:
    return digest([list(await ctx.wait_for(names)) for _ in range(count)])


async def rest(ctx: Context, call: str, length: str) -> None:
    await (ctx.sleep("rest", length) if call == "sleep" else ctx.wait_for("rest", timeout=length))


def new_app():
    app = App("sizes", cycle="100ms")
    app.queue("line")
    flows = keep, keep_plain, fan_out, listen, rest
    for handler in (take, give, give_plain, write, write_plain, hoard, echo, *flows):
        app.job(attempts=1)(handler)
    return app


app = new_app()
