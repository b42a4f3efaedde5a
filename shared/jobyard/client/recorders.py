"""The `recording` blocks that the calling code is in. Within one, no call of any client reaches a service."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jobyard.client.batches import Prepared
from jobyard.errors import Invalid
from jobyard.messages.jobs import Accepted

Recorder = Callable[[list[Prepared]], list[int]]
"""Takes jobs in place of Jobyard, and makes up their ids."""

# Threads get no context from the code that starts them, so an open block holds for the whole process.
_open: list[tuple[str, Recorder]] = []
# A task that was made within a block may first run after its end.
_made_within: ContextVar[tuple[tuple[str, Recorder], ...]] = ContextVar("jobyard_recorders", default=())


class Recorded(Accepted):
    """Its ids are made up, and real jobs may have them."""


@contextmanager
def recorded_by(app: str, recorder: Recorder) -> Iterator[None]:
    block, outer = (app, recorder), _made_within.get()
    _open.append(block)
    _made_within.set((*outer, block))
    try:
        yield
    finally:
        _open.remove(block)
        # Not `reset`, which fails where an async fixture ends the block in another task.
        _made_within.set(outer)


def is_recording() -> bool:
    return bool(_open or _made_within.get())


def record(jobs: list[Prepared]) -> Recorded | None:
    """None outside any block. The jobs are all of one app."""
    if not (blocks := dict([*_open, *_made_within.get()])):
        return None
    if (app := jobs[0].app) not in blocks:
        raise Invalid(f"within `recording`, no job is sent: to enqueue jobs of {app}, record that app too")
    return Recorded(blocks[app](jobs), [])


def check_not_recording() -> None:
    if is_recording():
        raise Invalid(
            "within `recording`, jobs are only recorded and no call reaches Jobyard:"
            " to test this code, use the fixture jobyard_services"
        )
