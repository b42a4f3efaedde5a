"""What the command says while it works. All of it goes to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from jobyard_cli.output import printable


def note(text: str) -> None:
    # Looked up at each call, since a bar replaces the stream to keep text above itself.
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives the function that moves the bar, which shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(title, total=total)
        yield lambda done: progress.update(task, completed=done)
