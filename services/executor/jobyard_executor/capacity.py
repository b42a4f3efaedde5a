"""How much this process may use: the machine's CPUs and memory, within its container's limits."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from jobyard import limits

SLOT_BYTES = 128 * limits.MIB
"""The memory that a slot stands for."""


def default_slots(cpus: float, memory: int) -> int:
    return max(2, min(int(4 * cpus), memory // SLOT_BYTES))


class Cgroups:
    """Reads version 1 and version 2 alike. A limit on any enclosing group counts."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def cpus(self) -> float:
        allowed: list[float] = [
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        ]
        for folder in self._folders("cpu"):
            numbers = _numbers(folder / "cpu.max") or _numbers(
                folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
            )
            if numbers and numbers[0] > 0:
                allowed.append(numbers[0] / numbers[1])
        return min(allowed)

    def memory(self) -> int:
        allowed: list[int] = [psutil.virtual_memory().total]
        for folder in self._folders("memory"):
            allowed += _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes")
        return min(allowed)

    def _folders(self, controller: str) -> Iterator[Path]:
        memberships = self._root / "proc/self/cgroup"
        for line in memberships.read_text().splitlines() if memberships.exists() else ():
            _, controllers, path = line.split(":", 2)
            # Version 2 has one tree for all controllers, and names none of them here.
            if not controllers or controller in controllers.split(","):
                mount = self._root / "sys/fs/cgroup" / (controller if controllers else "")
                group = Path(path.lstrip("/"))
                yield from (mount / each for each in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """Nothing if a file is missing, or says "max"."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []


class LoadMeter:
    """The share of the server's CPUs that it and its children have used lately."""

    def __init__(self, cpus: float) -> None:
        self._cpus, self._load = cpus, 0.0
        self._at, self._used = time.monotonic(), self._seconds([])

    def read(self, children: Iterable[int]) -> float:
        if (now := time.monotonic()) - self._at >= 1:
            used = self._seconds(children)
            self._load = round(min(max((used - self._used) / (now - self._at) / self._cpus, 0), 1), 3)
            self._at, self._used = now, used
        return self._load

    @staticmethod
    def _seconds(children: Iterable[int]) -> float:
        # The first four figures are a process's own time and that of its children that have ended.
        used = sum(os.times()[:4])
        for pid in children:
            with suppress(psutil.Error):
                used += sum(psutil.Process(pid).cpu_times()[:4])
        return used
