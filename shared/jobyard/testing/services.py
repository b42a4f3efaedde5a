"""Runs `jobyard dev` for the length of a block."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jobyard.client.addresses import read_env_file
from jobyard.errors import JobyardError


@contextmanager
def dev_services(app: str | None, data_dir: Path, *, cwd: Path | None = None) -> Iterator[dict[str, str]]:
    """Gives the `JOBYARD_*` variables of a private installation that runs `app`, a MODULE:APP."""
    data_dir = data_dir.absolute()
    data_dir.mkdir(parents=True, exist_ok=True)
    env_file, log_file = data_dir / "env", data_dir / "dev.log"
    env_file.unlink(missing_ok=True)
    command = [sys.executable, "-m", "jobyard_cli", "dev", *filter(None, [app]), "--data-dir", str(data_dir)]
    with log_file.open("w") as log, subprocess.Popen(command, cwd=cwd, stdout=log, stderr=log) as dev:
        try:
            while not env_file.exists():
                if dev.poll() is not None:
                    raise JobyardError(f"jobyard dev did not start:\n{log_file.read_text()}")
                time.sleep(0.05)
            yield read_env_file(env_file)
        finally:
            dev.terminate()
