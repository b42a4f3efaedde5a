"""`jobyard` commands, and other programs, as real processes."""

import asyncio
import itertools
import os
import random
import secrets
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
JOBYARD = (sys.executable, "-m", "jobyard_cli")

# In turn, so that a port is not handed out again before the process that was given it has bound it.
_OFFSETS = itertools.cycle(random.SystemRandom().sample(range(1_000), 1_000))


def free_port():
    """Below those that the system and `jobyard dev` hand out, and apart for each test worker."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10
    while True:
        port = 10_000 + 1_000 * worker + next(_OFFSETS)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    def __init__(self, arguments, environment, folder, probed, program=JOBYARD, cwd=ROOT):
        self.port = free_port()
        self._log = folder / f"{Path(arguments[0]).name}-{secrets.token_hex(3)}.log"
        probes = ["--probe-host", "127.0.0.1", "--probe-port", str(self.port)] if probed else []
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(
                [*program, *map(str, arguments), *probes],
                env=environment,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    async def probe(self, path):
        """The status, or None while nothing listens."""

        def fetch():
            try:
                with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
                    return response.status
            except OSError as error:
                return getattr(error, "code", None)

        return await asyncio.to_thread(fetch)

    async def ready(self):
        async def check():
            assert self.popen.poll() is None, self.output
            return await self.probe("/readyz") == 200

        await until(check, 60)
        return self

    def signal(self, signum):
        self.popen.send_signal(signum)

    def signal_all(self, signum):
        """The whole process group at once, as when its machine fails."""
        os.killpg(self.popen.pid, signum)

    async def exit_code(self, timeout=60):
        await until(lambda: self.popen.poll() is not None, timeout)
        return self.popen.returncode

    def destroy(self):
        if self.popen.poll() is None:
            self.signal_all(9)
            self.popen.wait()
        print(f"--- {self._log.name}\n{self.output[-4000:]}")
