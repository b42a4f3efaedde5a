"""A PostgreSQL that can crash, or fail over to a synchronous standby."""

import asyncio
import shutil
import subprocess
from contextlib import asynccontextmanager

import asyncpg
import msgspec

from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_cli.dev.programs import find_postgres
from jobyard_cli.dev.server import Access
from tests.support.processes import free_port
from tests.support.waiting import until


class Postgres:
    def __init__(self, folder):
        self.primary, self._standby = LocalPostgres(folder / "postgres"), None

    async def start(self):
        await asyncio.to_thread(self.primary.start)

    async def crash(self):
        await asyncio.to_thread(self.primary.kill)

    async def add_standby(self):
        """Returns once every commit that was or will be acknowledged is on the standby too."""
        primary = self.primary
        with (primary.directory / "data/pg_hba.conf").open("a") as rules:
            rules.write("host replication all 127.0.0.1/32 scram-sha-256\n")
        await _ask(primary, "SELECT pg_reload_conf()")
        standby = self._standby = LocalPostgres(primary.directory.with_name(f"{primary.directory.name}+"))
        standby.directory.mkdir()
        access = Access(free_port(), primary.access.password)
        (standby.directory / "access.json").write_bytes(msgspec.json.encode(access))
        copy = [
            find_postgres().with_name("pg_basebackup"),
            "-d",
            primary.url,
            "-D",
            standby.directory / "data",
        ]
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        await asyncio.to_thread(subprocess.run, [*copy, *options], check=True)
        await asyncio.to_thread(standby.start)
        await _ask(primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        await _ask(primary, "SELECT pg_reload_conf()")
        in_step = "SELECT true FROM pg_stat_replication WHERE sync_state = 'sync' AND flush_lsn >= $1"
        await until(lambda: _ask(primary, in_step, 0), 60)
        so_far = await _ask(primary, "SELECT pg_current_wal_flush_lsn()")
        await until(lambda: _ask(primary, in_step, so_far), 60)

    async def promote_standby(self):
        assert await _ask(self._standby, "SELECT pg_promote()")
        former, self.primary, self._standby = self.primary, self._standby, None
        await asyncio.to_thread(shutil.rmtree, former.directory)

    @asynccontextmanager
    async def holding_up_a_commit(self, provoke):
        """Begins once a turn's commit waits for the block's end. Gives a function that fails that commit."""
        waiting = "FROM pg_locks WHERE relation = 'jobyard.live_jobs'::regclass AND mode = 'RowExclusiveLock'"
        waiting += " AND NOT granted"
        connection = await asyncpg.connect(self.primary.url)
        try:
            await connection.execute("BEGIN; LOCK jobyard.live_jobs IN SHARE MODE")
            provoke()
            await until(lambda: connection.fetchval(f"SELECT true {waiting}"), 60)
            yield lambda: connection.execute(f"SELECT pg_terminate_backend(pid) {waiting}")
        finally:
            connection.terminate()

    def close(self):
        for server in filter(None, (self.primary, self._standby)):
            server.kill()


async def _ask(server, query, *values):
    connection = await asyncpg.connect(server.url)
    try:
        return await connection.fetchval(query, *values)
    finally:
        await connection.close()
