"""Starts `jobyard` commands by forking a Python that has done their imports, which are most of their cost.

The tests of `jobyard dev`, of installation and of the manual start theirs from scratch, as users do.
"""

import atexit
import gc
import importlib
import json
import os
import re
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_OF_EVERY_COMMAND = ("jobyard_cli.main", "jobyard_server.runtime.probes")
_OF_A_SERVICE = {
    "settings-service": ["jobyard_settings.service"],
    "scheduler": ["jobyard_scheduler.service"],
    "overview-api": ["jobyard_overview.service"],
}
_OF_THE_OTHERS = ["jobyard.client.http", "jobyard_executor.service"]
# Variables that the system, Python or those imports read only once.
_READ_AT_START = re.compile(r"PYTHON(?!DONTWRITEBYTECODE)|LD_|DYLD_|LANG|LC_|TZ|SSL|AIOHTTP_")


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if _READ_AT_START.match(name)}


class Forkers:
    """One for each shared service, so that it has only its own code in memory, and one for other commands."""

    def __init__(self, usual_environment):
        self._variables = _read_at_start(usual_environment)
        self._by_command = {name: Forker(own, self._variables) for name, own in _OF_A_SERVICE.items()}
        self._other = Forker(_OF_THE_OTHERS, self._variables)

    def suited_to(self, command, environment):
        """None if it must start from scratch."""
        if _read_at_start(environment) != self._variables:
            return None
        return self._by_command.get(command, self._other)


class Forker:
    """The test's side of a process that forks, which ends when the test's does."""

    def __init__(self, modules, variables):
        self._modules, self._variables = [*_OF_EVERY_COMMAND, *modules], variables
        self._lock, self._process = threading.Lock(), None

    def ask(self, **request):
        with self._lock:
            self._process = self._process or self._start()
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            return json.loads(self._process.stdout.readline())

    def _start(self):
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, *self._modules],
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        atexit.register(process.communicate)
        return process


class Fork:
    """Like a `Popen` of `python -m jobyard_cli`, in a session of its own, whose output goes to a file."""

    def __init__(self, forker, arguments, environment, cwd, log):
        environment = {name: os.fspath(value) for name, value in environment.items()}
        self._forker, self.returncode = forker, None
        self.pid = forker.ask(arguments=arguments, environment=environment, cwd=str(cwd), log=str(log))

    def poll(self):
        if self.returncode is None:
            self.returncode = self._forker.ask(poll=self.pid)
        return self.returncode

    def wait(self):
        while self.poll() is None:
            time.sleep(0.005)
        return self.returncode

    def send_signal(self, signum):
        if self.poll() is None:
            os.kill(self.pid, signum)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    """Returns only in a new process, with its request."""
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        if "poll" in request:
            pid, status = os.waitpid(request["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if pid else None
        else:
            read_end, write_end = os.pipe()
            if not (answer := os.fork()):
                os.setsid()
                os.close(read_end)
                os.close(write_end)
                return request
            # The test may signal its group as soon as it has the answer.
            os.close(write_end)
            os.read(read_end, 1)
            os.close(read_end)
        os.write(1, json.dumps(answer).encode() + b"\n")
    os._exit(0)


def _become_command(arguments, environment, cwd, log):
    with Path(os.devnull).open() as nothing, Path(log).open("w") as output:
        for descriptor, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    runpy.run_module("jobyard_cli", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()
    _become_command(**_serve())
