"""One `jobyard` command, run as a child process."""

import copy
import http.client
import os
import signal
import sys
from collections.abc import Callable, Mapping

from jobyard.nats_access import FILE_VARIABLES
from jobyard_cli.dev.ports import LOOPBACK, free_port, is_free
from jobyard_cli.dev.tether import Child

# What the user's shell holds under these names belongs to another installation, or to an earlier run.
_ADDRESSES = {
    "JOBYARD_URL",
    "JOBYARD_TOKEN",
    "JOBYARD_ADMIN_TOKEN",
    "JOBYARD_NATS_URL",
    "JOBYARD_DATABASE_URL",
    "JOBYARD_STREAM_REPLICAS",
    *FILE_VARIABLES,
}


def run_jobyard(arguments: list[str], variables: Mapping[str, str]) -> Child:
    inherited = {name: value for name, value in os.environ.items() if name not in _ADDRESSES}
    return Child(
        # -P keeps a `queue.py` or `click.py` in the user's folder from shadowing a library.
        [sys.executable, "-P", "-m", "jobyard_cli", *arguments],
        env={"PYTHONUNBUFFERED": "1", "JOBYARD_LOG_FORMAT": "text", **inherited, **variables},
    )


class Service:
    """A service that can be started again and again, each time with the addresses then in force."""

    def __init__(self, name: str, variables: Callable[[], Mapping[str, str]], *arguments: str) -> None:
        self.name = name
        self.arguments = arguments
        self._variables = variables
        self._child: Child | None = None
        self._probe_port: int | None = None

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    @property
    def pid(self) -> int:
        assert self._child
        return self._child.process.pid

    @property
    def lost_its_port(self) -> bool:
        """Whether another program holds the probe port of this service, which has ended."""
        return self._probe_port is not None and not is_free(self._probe_port)

    @property
    def has_raised(self) -> bool:
        """Whether it has ended with an error of its own, which the same code would raise again."""
        return self._child is not None and self._child.process.poll() == 1 and not self.lost_its_port

    def hand_over(self) -> "Service":
        """Asks the process to stop, and gives it away. This service can be started again meanwhile."""
        self.ask_to_stop()
        leaving, self._child, self._probe_port = copy.copy(self), None, None
        return leaving

    def start(self) -> None:
        self.kill()
        self._probe_port = free_port(self._probe_port)
        probe = ["--probe-host", LOOPBACK, "--probe-port", str(self._probe_port)]
        self._child = run_jobyard([self.name, *self.arguments, *probe], self._variables())

    def is_ready(self) -> bool:
        probe = http.client.HTTPConnection(LOOPBACK, self._probe_port, timeout=1)
        try:
            probe.request("GET", "/readyz")
            return probe.getresponse().status == http.client.OK
        except (OSError, http.client.HTTPException):
            return False
        finally:
            probe.close()

    def ask_to_stop(self) -> None:
        if self._child:
            self._child.process.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child = None
