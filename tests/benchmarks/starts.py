"""When each handler started: noted by the worker, and read by the benchmark afterwards.

Times are `time.monotonic()`, which all processes of one machine share.
"""

import os
import struct
import time
from functools import cache
from itertools import starmap
from pathlib import Path

from tests.benchmarks.processes import BrokenRun

RECORD = struct.Struct("dd")
"""A job's id, and its start."""


class StartNotes:
    """The worker's half. It writes once, after the last job, so a handler costs one list entry."""

    def __init__(self) -> None:
        self._expected = int(os.environ.get("BENCH_JOBS", "0"))
        self._times: list[tuple[int, float]] = []

    def note(self, job_id: int) -> None:
        self._times.append((job_id, time.monotonic()))
        if len(self._times) == self._expected:
            path = Path(os.environ["BENCH_STARTS"])
            draft = path.with_suffix(".draft")
            draft.write_bytes(b"".join(starmap(RECORD.pack, self._times)))
            draft.rename(path)


def append_start(job_id: int) -> None:
    """For a pool of processes, where none can know which job is the last."""
    os.write(_shared_file(), RECORD.pack(job_id, time.monotonic()))


@cache
def wait_for_pool(processes: int) -> None:
    """Celery's pool is whole before its first job. This keeps the spawning of Jobyard's off the clock too."""
    folder = Path(os.environ["BENCH_STARTS"]).parent
    (folder / f"{os.getpid()}.spawned").touch()
    while len(list(folder.glob("*.spawned"))) < processes:
        time.sleep(0.005)


@cache
def _shared_file() -> int:
    return os.open(os.environ["BENCH_STARTS"], os.O_WRONLY | os.O_APPEND)


class Starts:
    """The benchmark's half."""

    def __init__(self, folder: Path, jobs: int) -> None:
        self._path, self._jobs = folder / "starts", jobs
        self.environment = {"BENCH_JOBS": str(jobs), "BENCH_STARTS": str(self._path)}
        self.forget()

    def forget(self) -> None:
        self._path.write_bytes(b"")

    async def begun(self) -> bool:
        return self._path.stat().st_size > 0

    async def complete(self) -> bool:
        return self._path.stat().st_size >= self._jobs * RECORD.size

    def by_job(self) -> dict[int, float]:
        records = list(RECORD.iter_unpack(self._path.read_bytes()))
        if len(starts := {int(job_id): at for job_id, at in records}) < len(records):
            raise BrokenRun(f"{len(starts):,} jobs started {len(records):,} times")
        return starts
