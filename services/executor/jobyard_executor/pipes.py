"""Pipes whose closing tells another process that the executor is gone."""

import os

_write_ends: set[int] = set()


def open_lifeline() -> tuple[int, int]:
    read_end, write_end = os.pipe()
    _write_ends.add(write_end)
    return read_end, write_end


def close_lifeline(write_end: int) -> None:
    if write_end in _write_ends:
        _write_ends.remove(write_end)
        os.close(write_end)


def _close_all() -> None:
    """A process that a handler forks would otherwise hold them open after the executor's death."""
    for write_end in list(_write_ends):
        close_lifeline(write_end)


os.register_at_fork(after_in_child=_close_all)
