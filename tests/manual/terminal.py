"""A reader's terminal, which keeps its variables from one command to the next."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from jobyard_cli.dev.programs import find_nats, find_postgres
from tests.support.waiting import until


class Terminal:
    def __init__(self, folder, in_place_of):
        """`in_place_of` maps the manual's made-up addresses to those of the test's servers."""
        self._folder, self._in_place_of = folder, in_place_of
        programs = [Path(sys.executable).parent, find_postgres().parent, find_nats().parent]
        self._variables = {
            "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            "PYTHONUNBUFFERED": "1",
            # The reader has none of this project's plugins, which take seconds to load.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }

    async def run(self, command):
        with NamedTemporaryFile() as kept:
            script = f"set -ae\n{self._typed(command)}\nenv -0 >{kept.name}"
            async with self._started(script) as (process, output):
                await until(lambda: process.poll() is not None, 60)
                assert (process.returncode, command.missing_from(output())) == (0, None), output()
            self._variables = dict(each.split("=", 1) for each in os.fsdecode(kept.read()).split("\0")[:-1])

    @asynccontextmanager
    async def running(self, command):
        """For a command that goes on. Gives its output, once that has the lines shown."""
        async with self._started(f"exec {self._typed(command)}") as (process, output):
            await until(lambda: process.poll() is not None or not command.missing_from(output()), 90)
            assert process.poll() is None, output()
            yield output()

    def _typed(self, command):
        text = command.text
        for made_up, real in self._in_place_of.items():
            text = text.replace(made_up, real)
        assert not re.search(r"://(?!127\.0\.0\.1:)", text), "this address needs a server of the test's own"
        return text

    @asynccontextmanager
    async def _started(self, script):
        with NamedTemporaryFile() as log:
            process = subprocess.Popen(
                ["bash", "-c", script],
                cwd=self._folder,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                yield process, Path(log.name).read_text
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGTERM)
                    await asyncio.to_thread(process.wait)
