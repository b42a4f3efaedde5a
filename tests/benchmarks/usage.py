"""The CPU time and memory of processes, each counted with its children."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil


class CpuMeter:
    """Counts from when it is made. The system reports each process's time in steps of 10 ms."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self._processes = {name: psutil.Process(pid) for name, pid in pids.items()}
        self._before = {name: cpu_seconds(process) for name, process in self._processes.items()}
        self._own_before = time.process_time()
        self.began = time.monotonic()

    def per_job(self, jobs: int, this_process: str | None = None) -> dict[str, float]:
        """In seconds. `this_process` names the benchmark's own part, where it plays one."""
        spent = {this_process: time.process_time() - self._own_before} if this_process else {}
        spent |= {name: cpu_seconds(each) - self._before[name] for name, each in self._processes.items()}
        return {name: seconds / jobs for name, seconds in spent.items()}

    def per_job_since(self, starts: Iterable[float]) -> dict[str, float]:
        """Shared among the jobs that started after the meter did."""
        jobs = sum(at > self.began for at in starts)
        return self.per_job(jobs) if jobs else {}


def describe_cpu(per_job: Mapping[str, float]) -> str:
    parts = ", ".join(f"{name} {seconds * 1e6:,.1f}" for name, seconds in per_job.items())
    return f"\n    µs of CPU per job: {parts}; in all {sum(per_job.values()) * 1e6:,.1f}" if parts else ""


def family(service: psutil.Process) -> list[psutil.Process]:
    return [service, *service.children(recursive=True)]


def cpu_seconds(service: psutil.Process) -> float:
    seconds = 0.0
    for process in family(service):
        # The time of a child that has ended passes to its parent.
        with suppress(psutil.NoSuchProcess):
            spent = process.cpu_times()
            seconds += spent.user + spent.system + spent.children_user + spent.children_system
    return seconds


def resident_bytes(service: psutil.Process) -> int:
    return sum(process.memory_info().rss for process in family(service))
