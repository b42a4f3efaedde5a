"""Ends the processes of an earlier run whose tethers were killed along with it."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from jobyard_cli.dev.files import write_private

_FILE = "processes.json"


class _Record(msgspec.Struct):
    # A copy of a folder in use holds the record too, but those processes are the original's.
    folder: tuple[int, int]
    # A pid may be reused. A pid with its start time names one process only.
    started_at: dict[int, float]


def record_processes(folder: Path, pids: Iterable[int]) -> None:
    record = _Record(_identity(folder), {})
    for pid in pids:
        with suppress(psutil.Error):
            record.started_at[pid] = psutil.Process(pid).create_time()
    write_private(folder / _FILE, msgspec.json.encode(record).decode())


def end_leftovers(folder: Path) -> None:
    """Call this only while holding the folder's lock."""
    try:
        record = msgspec.json.decode((folder / _FILE).read_bytes(), type=_Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return
    if record.folder != _identity(folder):
        return
    for pid, started_at in record.started_at.items():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.create_time() == started_at:
                process.send_signal(signal.SIGQUIT if process.name() == "postgres" else signal.SIGKILL)


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino
