"""Everything through PgBouncer in transaction mode, with no setting that says so."""

import asyncio
import os
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from jobyard import App
from jobyard_cli.dev.account import hand_over
from jobyard_server.database.pool import Database
from tests.support import shop
from tests.support.processes import free_port
from tests.support.waiting import until, until_sync
from tests.support.yard import ALL_PUBLISHED

CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
; Few sessions, taken in rotation, so that anything left in one meets another client.
default_pool_size = 4
server_round_robin = 1
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def pooled_url(database_url, tmp_path):
    server, port, folder = urlsplit(database_url), free_port(), tmp_path / "pgbouncer"
    folder.mkdir()
    (folder / "config").write_text(CONFIG.format(server_port=server.port, port=port))
    (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "pgbouncer is not installed: `make test` installs it"
    with (
        hand_over(folder) as user,
        subprocess.Popen([program, "--quiet", "config"], cwd=folder, **user.identity) as bouncer,
    ):
        try:
            until_sync(lambda: is_listening(port))
            yield database_url.replace(f":{server.port}/", f":{port}/")
        finally:
            bouncer.kill()


async def test_jobs_by_every_route_run_through_pgbouncer(pooled_url, bare_yard):
    yard, direct = bare_yard, await bare_yard.connect()
    yard.database_url = pooled_url
    await direct.execute("DROP SCHEMA jobyard CASCADE")
    assert (await yard.command("migrate"))[0] == 0
    await yard.start_services()
    await yard.executor("--slots", 8)
    office = App("office")
    office.job(name="add")(shop.add.handler)
    await yard.register(office)

    by_sql = await direct.fetchval("""SELECT jobyard.enqueue('shop', 'add', '{"a": 1}')""")
    await yard.wait(by_sql, "completed", result=2)
    jobs = await asyncio.gather(*(shop.add.enqueue(n) for n in range(100)))
    assert [await job.result(timeout=30) for job in jobs] == list(range(1, 101))
    batch = [{"app": app, "type": "add", "args": {"a": 2}} for app in ("shop", "office")]
    by_inbox, waiting = (await yard.ok("POST", "/jobs/batch", {"jobs": batch}))["ids"]
    await yard.wait(by_inbox, "completed", result=3)
    assert (await yard.override("types/add", attempts=2))["settings"]["attempts"] == 2
    # These read through cursors.
    for found in await asyncio.gather(*(yard.get("/jobs", reason="no_server") for _ in range(8))):
        assert [job["id"] for job in found["items"]] == [waiting]
    await until(lambda: direct.fetchval(ALL_PUBLISHED))

    pooled = Database(pooled_url, "test")
    async with pooled.connection() as connection:
        left_behind = "SELECT count(*) FROM pg_prepared_statements"
        assert {await connection.fetchval(left_behind) for _ in range(8)} == {0}
    pooled.close()


async def test_a_direct_connection_keeps_its_prepared_statements(database_url):
    database = Database(database_url, "test")
    async with database.connection() as connection:
        assert await connection.fetchval("SELECT count(*) FROM pg_prepared_statements") > 0
    database.close()
