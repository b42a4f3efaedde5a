"""When each handler started: noted in the worker's memory, and read by the benchmark afterwards.

Times are `time.monotonic()`, which all processes of one machine share.
"""

import os
import time
from pathlib import Path

import msgspec


class StartNotes:
    """The worker's half. It writes once, after the last job, so a handler costs one dict entry."""

    def __init__(self) -> None:
        self._expected = int(os.environ.get("BENCH_JOBS", "0"))
        self._times: dict[int, float] = {}

    def note(self, job_id: int) -> None:
        self._times.setdefault(job_id, time.monotonic())
        if len(self._times) == self._expected:
            path = Path(os.environ["BENCH_STARTS"])
            draft = path.with_suffix(".draft")
            draft.write_bytes(msgspec.json.encode(self._times))
            draft.rename(path)


class Starts:
    """The benchmark's half."""

    def __init__(self, folder: Path, jobs: int) -> None:
        self._path = folder / "starts.json"
        self.environment = {"BENCH_JOBS": str(jobs), "BENCH_STARTS": str(self._path)}

    async def complete(self) -> bool:
        return self._path.exists()

    def by_job(self) -> dict[int, float]:
        return msgspec.json.decode(self._path.read_bytes(), type=dict[int, float])
