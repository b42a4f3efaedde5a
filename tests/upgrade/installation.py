"""An installation that is made of real processes, and is seen only through its public interfaces."""

import json
import os
import sys
from contextlib import AsyncExitStack

import aiohttp
import asyncpg

from tests.support.api_user import ApiUser
from tests.support.processes import JOBYARD, Process, free_port
from tests.support.waiting import until

APP = "tests.upgrade.depot:app"


class Installation(ApiUser, AsyncExitStack):
    def __init__(self, folder, released):
        super().__init__()
        self.folder, self.port, self.token = folder, free_port(), None
        self.variables = {"DEPOT_FOLDER": str(folder)}
        """What every process gets."""
        self._released = released

    async def __aenter__(self):
        self.http = await self.enter_async_context(aiohttp.ClientSession())
        return self

    def start(self, *arguments, old=False, probed=False, program=JOBYARD, **variables):
        """`jobyard ARGUMENTS`. With `old`, it is release 0.1.0."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("JOBYARD_")}
        variables = inherited | self.variables | (self._released.variables if old else {}) | variables
        process = Process(arguments, variables, self.folder, probed, program)
        self.callback(process.destroy)
        return process

    def script(self, name, *arguments, **options):
        return self.start(f"tests.upgrade.{name}", *arguments, program=(sys.executable, "-m"), **options)

    async def connect(self):
        connection = await asyncpg.connect(self.variables["JOBYARD_DATABASE_URL"])
        self.callback(connection.terminate)
        return connection

    async def enqueue(self, type="plain", args=None, **options):
        job = {"app": "depot", "type": type, "args": args or {}, **options}
        return (await self.ok("POST", "/jobs", job))["id"]

    async def enqueue_by_sql(self, connection, type="plain", args=None, **options):
        call = "SELECT jobyard.enqueue('depot', $1, $2::text, $3::text)"
        return await connection.fetchval(call, type, json.dumps(args or {}), json.dumps(options))

    async def reaching(self, state, reason=None, type="plain", args=None, **options):
        """A new job, once it has this state and reason."""
        job = await self.enqueue(type, args, **options)
        await self.wait(job, state, reason=reason)
        return job

    async def task_reaches(self, name, **fields):
        async def matches():
            task = await self.get(f"/apps/depot/tasks/{name}")
            return fields.items() <= task.items() and task

        return await until(matches)

    def open_gate(self, name):
        (self.folder / f"{name}.open").touch()


def printed(process, word):
    """The rest of each line that begins with this word."""
    return [line.partition(" ")[2] for line in process.output.splitlines() if line.startswith(f"{word} ")]
