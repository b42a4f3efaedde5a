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


def new_app():
    app = App("sizes", cycle="100ms")
    app.queue("line")
    for handler in (take, give, give_plain, write, write_plain, hoard):
        app.job(attempts=1)(handler)
    return app


app = new_app()
