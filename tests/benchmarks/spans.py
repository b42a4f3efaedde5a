"""A stretch of time for each job: noted by the worker, and read by the benchmark.

It is either the job's wait for its start, or its time in the handler. Times are `time.monotonic()`.
"""

import asyncio
import os
import struct
import time
from array import array
from pathlib import Path

from tests.benchmarks.processes import BrokenRun

RECORD = struct.Struct("ddd")
"""A job's id, and the span's beginning and end."""


class SpanNotes:
    """The worker's half. Notes go to the file as they come, so that they add nothing to its memory."""

    def __init__(self) -> None:
        self._records = bytearray()

    def note(self, job_id: int, since: float) -> None:
        if not self._records:
            asyncio.get_running_loop().call_later(0.1, self._write)
        self._records += RECORD.pack(job_id, since, time.monotonic())

    async def sleep(self, job_id: int, milliseconds: int) -> None:
        began = time.monotonic()
        await asyncio.sleep(milliseconds / 1000)
        self.note(job_id, began)

    def _write(self) -> None:
        with Path(os.environ["BENCH_SPANS"]).open("ab") as file:
            file.write(self._records)
        self._records.clear()


class Spans:
    """The benchmark's half."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "spans"
        self._path.touch()
        self.environment = {"BENCH_SPANS": str(self._path)}

    def count(self) -> int:
        return self._path.stat().st_size // RECORD.size

    async def reach(self, jobs: int) -> bool:
        return self.count() >= jobs

    def read(self, jobs: int) -> tuple[set[int], array, array]:
        """The ids, beginnings and ends, if exactly so many jobs ran once each."""
        values = array("d", self._path.read_bytes())
        ids, runs = set(map(int, values[::3])), len(values) // 3
        if not len(ids) == runs == jobs:
            raise BrokenRun(f"{len(ids):,} of {jobs:,} jobs ran, {runs:,} times in all")
        return ids, values[1::3], values[2::3]
