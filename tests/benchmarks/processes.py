"""The processes of one run."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 600


class BrokenRun(Exception):
    """A run whose figures would mean nothing."""


class Processes:
    """Starts modules and programs, keeps their output, and ends a wait as soon as one of them dies."""

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder = folder
        self._environment = {**os.environ, **environment}
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *arguments: str) -> None:
        self.start_program(name, sys.executable, "-m", *arguments)

    def start_program(self, name: str, *command: str) -> None:
        with self._log(name).open("wb") as log:
            self.running[name] = subprocess.Popen(
                command,
                cwd=ROOT,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    async def run(self, name: str, *arguments: str, watch: Callable[[int], None] = lambda _: None) -> None:
        """Runs a module to its end. `watch` is called with its process id a hundred times a second."""
        self.start(name, *arguments)
        await self.finish(name, watch)

    async def finish(self, name: str, watch: Callable[[int], None] = lambda _: None) -> None:
        process = self.running[name]
        while process.poll() is None:
            watch(process.pid)
            await asyncio.sleep(0.01)
        if process.returncode:
            raise self._ended(name)
        del self.running[name]

    async def until(
        self, what: str, check: Callable[[], Awaitable[bool]], patience: float = PATIENCE_SECONDS
    ) -> float:
        """The moment at which `check` was first seen to hold."""
        give_up = time.monotonic() + patience
        while not await check():
            self.check_alive()
            if time.monotonic() > give_up:
                raise BrokenRun(f"waited {patience:.0f} s in vain for {what}")
            await asyncio.sleep(0.01)
        return time.monotonic()

    def check_alive(self) -> None:
        for name, process in self.running.items():
            if process.poll() is not None:
                raise self._ended(name)

    def close(self) -> None:
        # Last started, first stopped: a worker's shutdown needs the services that it reports to.
        for name in reversed(list(self.running)):
            self.stop(name)

    def stop(self, name: str) -> None:
        process = self.running.pop(name)
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def _ended(self, name: str) -> BrokenRun:
        output = self._log(name).read_text(errors="replace")[-3000:]
        return BrokenRun(f"{name} ended with status {self.running[name].returncode}:\n{output}")
