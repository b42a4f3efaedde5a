"""`jobyard` commands, and other programs, as real processes."""

import asyncio
import itertools
import os
import secrets
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.forks import Fork, Forkers
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
JOBYARD = (sys.executable, "-m", "jobyard_cli")

# aiohttp reads all of the system's certificates as it is imported, which takes 60 ms of CPU.
NO_CERTIFICATES = {"SSL_CERT_FILE": os.devnull}

_FORKERS = Forkers(os.environ | NO_CERTIFICATES)
_PORTS_A_PROCESS = 500


def _own_ports():
    """Below those that the system and `jobyard dev` hand out, and apart from those of any other test process.

    A process claims a block by holding its first port. It gives out the others in turn, so that none is given
    again before the server that got it has bound it. All are above 10080, the highest that browsers refuse.
    """
    for first in range(10_500, 20_000, _PORTS_A_PROCESS):
        with socket.socket() as claim:
            try:
                claim.bind(("127.0.0.1", first))
            except OSError:
                continue
            yield from itertools.cycle(range(first + 1, first + _PORTS_A_PROCESS))
    raise RuntimeError("every block of ports belongs to another test process")


_PORTS, _PORTS_LOCK = _own_ports(), threading.Lock()


def free_port():
    with _PORTS_LOCK:
        while True:
            port = next(_PORTS)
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
        arguments = [*map(str, arguments), *probes]
        environment = environment | NO_CERTIFICATES
        with self._log.open("w") as log:
            if program == JOBYARD and (forker := _FORKERS.suited_to(arguments[0], environment)):
                self.popen = Fork(forker, arguments, environment, cwd, self._log)
            else:
                self.popen = subprocess.Popen(
                    [*program, *arguments],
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
