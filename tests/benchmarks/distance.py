"""How far a run's servers are: on loopback with this machine's disk, or distant, as in a data centre."""

import statistics
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import click

from jobyard_cli.dev.ports import free_port, is_free
from tests.benchmarks.processes import BrokenRun, Processes

ROUND_TRIP_SECONDS, COMMIT_SECONDS = 0.001, 0.002
_SAMPLES = 50

Call = Callable[[], Awaitable[object]]


class Distance:
    def __init__(self, folder: Path, is_distant: bool) -> None:
        self._is_distant = is_distant
        self.proxies = Processes(folder, {})
        self.measured: dict[str, float] = {}
        """Median seconds, taken before the run's load begins."""

    @property
    def database_settings(self) -> dict[str, int]:
        # A commit sleeps before it syncs. Those that arrive meanwhile share that sync.
        return {"commit_delay": round(COMMIT_SECONDS * 1e6), "commit_siblings": 0} if self._is_distant else {}

    async def address(self, server: str, url: str) -> str:
        """Where the system under test finds a server that listens at `url`."""
        if not self._is_distant:
            return url
        port, parts = free_port(), urlsplit(url)

        async def listens() -> bool:
            return not is_free(port)

        name, arguments = f"{server}'s proxy", map(str, (port, parts.port, ROUND_TRIP_SECONDS))
        self.proxies.start(name, "tests.benchmarks.delay_line", *arguments)
        await self.proxies.until(f"{name} to listen", listens)
        return parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}").geturl()

    async def time_round_trip(self, server: str, call: Call) -> None:
        await self._time(f"round trip to {server}", call, ROUND_TRIP_SECONDS)

    async def time_commit(self, call: Call) -> None:
        await self._time("commit", call, COMMIT_SECONDS)

    async def _time(self, what: str, call: Call, least_if_distant: float) -> None:
        samples = []
        for _ in range(_SAMPLES):
            began = time.monotonic()
            await call()
            samples.append(time.monotonic() - began)
        self.measured[what] = median = statistics.median(samples)
        if self._is_distant:
            click.echo(f"  distant: {describe_distance({what: median})}", err=True)
            if median < least_if_distant:
                raise BrokenRun(f"a distant {what} took only {median * 1000:.2f} ms")


def describe_distance(measured: Mapping[str, float]) -> str:
    return ", ".join(f"{what} {seconds * 1000:.2f} ms" for what, seconds in measured.items())
