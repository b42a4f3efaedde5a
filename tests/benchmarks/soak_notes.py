"""The starts of a soak. They go to a file as they come, so that they add nothing to the executor's memory."""

import os
import struct
import time
from pathlib import Path

RECORD = struct.Struct("qqd")
"""A job's id, the tick at which it was meant to be enqueued, and its start."""


class SoakNotes:
    def __init__(self) -> None:
        self._records = bytearray()

    def note(self, job_id: int, tick: int) -> None:
        self._records += RECORD.pack(job_id, tick, time.monotonic())
        if len(self._records) > 2**16:
            self.write()

    def write(self) -> None:
        with Path(os.environ["BENCH_SOAK_NOTES"]).open("ab") as file:
            file.write(self._records)
        self._records.clear()
