"""The hardware and versions that the figures belong to."""

import os
import platform
import shutil
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import psutil

from jobyard_cli.dev.programs import find_nats, find_postgres
from tests.benchmarks.graphile_side import graphile_version

_PACKAGES = ("jobyard", "asyncpg", "uvloop", "pgqueuer", "procrastinate", "celery", "dbos")


def describe_machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = psutil.virtual_memory().total / 2**30
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return (
        f"{cores} cores ({_processor()}), {memory:.0f} GiB, {platform.system()} {platform.release()}, "
        f"load {os.getloadavg()[0]:.1f} before the run\n"
        f"{_output(find_postgres(), '--version')}, {_output(find_nats(), '--version')}\n"
        f"Python {platform.python_version()}, {packages}\n"
        f"{_output('redis-server', '--version').partition(' sha')[0]}, "
        f"Node.js {_output('node', '--version')}, graphile-worker {graphile_version()}"
    )


def _processor() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        for line in _output("lscpu").splitlines():
            if line.startswith("Model name:"):
                return f"{line.partition(':')[2].strip()}, {platform.machine()}"
    return platform.machine()


def _output(*command: str | Path) -> str:
    if not shutil.which(command[0]):
        return f"(no {command[0]})"
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
