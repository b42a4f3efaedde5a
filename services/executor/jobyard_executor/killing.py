"""Kills processes with all that they started."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress

import psutil


def descendants_of(pid: int) -> list[psutil.Process]:
    """Ask before anything that may end a parent among them: an orphan cannot be found."""
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    running = [process for process in processes if process.is_running()]
    return [*running, *(descendant for process in running for descendant in descendants_of(process.pid))]


def kill_all(processes: Iterable[psutil.Process]) -> None:
    """psutil spares a process that has only taken over the id of one of these."""
    for process in with_descendants(processes):
        with suppress(psutil.Error):
            process.kill()


def kill_family(leader: int) -> None:
    """`leader` leads a process group. Its descendants that have left the group go first."""
    kill_all(descendants_of(leader))
    kill_group(leader)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
