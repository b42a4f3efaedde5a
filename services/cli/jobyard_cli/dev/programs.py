"""Finds the `postgres` and `nats-server` programs, or says how to install them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from jobyard.errors import JobyardError

OLDEST_POSTGRES = 15

PACKAGE_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
    "usr/local/pgsql/bin",
    "opt/homebrew/bin",
    "opt/conda/bin",
    "usr/local/bin",
    "usr/local/sbin",
    "usr/bin",
    "usr/sbin",
)

_INSTALL = {
    "apt-get": {
        "postgres": "sudo apt-get install postgresql",
        "nats-server": "sudo apt-get install nats-server",
    },
    "dnf": {"postgres": "sudo dnf install postgresql-server", "nats-server": "sudo dnf install nats-server"},
    "brew": {"postgres": "brew install postgresql@17", "nats-server": "brew install nats-server"},
    "conda": {
        "postgres": "conda install -c conda-forge postgresql",
        "nats-server": "conda install -c conda-forge nats-server",
    },
}


def find_nats() -> Path:
    for program in _installed("nats-server"):
        return program
    raise _missing("nats-server", "nats-server is not installed")


def find_postgres(major: int | None = None) -> Path:
    """The `postgres` program, with `initdb` beside it. Existing data needs the `major` that wrote it."""
    for program in _installed("postgres"):
        found = _major_version(program)
        if program.with_name("initdb").exists() and (found == major if major else found >= OLDEST_POSTGRES):
            return program
    if major:
        raise _missing(
            "postgres",
            f"the data was written by PostgreSQL {major}, which is not installed "
            "(a new data folder works with any version)",
        )
    raise _missing("postgres", f"PostgreSQL {OLDEST_POSTGRES} or newer is not installed")


def _installed(name: str) -> Iterator[Path]:
    folders = [*map(Path, os.get_exec_path()), Path(sys.base_prefix, "bin")]
    if conda := os.environ.get("CONDA_PREFIX"):
        folders.append(Path(conda, "bin"))
    for pattern in PACKAGE_FOLDERS:
        folders += sorted(Path("/").glob(pattern), reverse=True)
    for folder in folders:
        if shutil.which(name, path=folder):
            yield (folder / name).resolve()


def _major_version(program: Path) -> int:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, cwd="/", check=False)
    number = re.search(r"\d+", said.stdout)
    return int(number[0]) if number else 0


def _missing(name: str, cause: str) -> JobyardError:
    usual = "brew" if sys.platform == "darwin" else "apt-get"
    command = _INSTALL[next(filter(shutil.which, _INSTALL), usual)][name]
    if os.geteuid() == 0:
        command = command.removeprefix("sudo ")
    return JobyardError(f"{cause}: install it with `{command}`, or put the folder of `{name}` on PATH")
