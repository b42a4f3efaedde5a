"""Kills a child process with all that it started."""

import os
import signal
from contextlib import suppress

import psutil


def kill_family(leader: int) -> None:
    """`leader` leads a process group. Its descendants that have left the group go first."""
    with suppress(psutil.Error):
        for descendant in psutil.Process(leader).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
    kill_group(leader)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
