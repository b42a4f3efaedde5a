"""A real PostgreSQL that is there, but cannot serve in one way or another."""

import asyncio
import inspect
import logging
import os
import shutil
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import asyncpg
import pytest
from asyncpg.connect_utils import _parse_connect_dsn_and_args

from jobyard.errors import Unavailable
from jobyard_cli.dev.nats import LocalNats
from jobyard_server.database.health import DISK_FULL, trouble_connecting
from jobyard_server.database.hosts import url_for_each_host
from jobyard_server.database.pool import Database
from jobyard_server.schema.migrate import migrate_when_reachable
from tests.support.proxy import Proxy
from tests.support.waiting import until
from tests.support.yard import Yard

JOB = {"app": "shop", "type": "echo", "args": {"value": os.urandom(50_000).hex()}}


@contextmanager
def small_disk(postgres):
    """It is mounted in a namespace of its own, which needs no root, and ends with its process."""
    owner = (postgres.directory / "data").stat()
    identity = {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    script = "mount -t tmpfs -o size=32m,mode=700 none /mnt && echo mounted && cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    if not shutil.which("unshare"):
        pytest.skip("a small disk needs Linux's namespaces")
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script], cwd="/", **pipes, **identity) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make namespaces")
        yield Path(f"/proc/{holder.pid}/root/mnt"), identity


@asynccontextmanager
async def yard_as_a_role(postgres, folder, monkeypatch, disk=None):
    """Its role, `limited`, is no superuser. Also gives a superuser's session in its database."""
    base = postgres.url.rpartition("/")[0]
    admin = await asyncpg.connect(f"{base}/postgres")
    await admin.execute("CREATE ROLE limited LOGIN PASSWORD 'right'")
    if disk:
        await admin.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
    await admin.execute(f"CREATE DATABASE troubled OWNER limited {'TABLESPACE small' if disk else ''}")
    inside = await asyncpg.connect(f"{base}/troubled")
    try:
        url = f"postgresql://limited:right@{base.partition('@')[2]}/troubled"
        await migrate_when_reachable(url)
        with LocalNats(folder / "nats") as nats:
            async with Yard(url, nats, folder, monkeypatch) as yard:
                await yard.start_services()
                yield yard, inside
    finally:
        await inside.close()
        for what in ("DATABASE troubled WITH (FORCE)", "TABLESPACE IF EXISTS small", "ROLE limited"):
            await admin.execute(f"DROP {what}")
        await admin.close()


async def readiness(yard):
    async with yard.http.get(f"http://127.0.0.1:{yard.port}/readyz") as response:
        return response.status, await response.text()


async def lasts(yard, caplog, cause, services, seconds=0):
    """An enqueue is refused for this cause, and these services say so, and nothing else, from then on."""
    status, problem = await yard.call("POST", "/jobs", JOB)
    assert (status, cause in problem["detail"]) == (503, True), problem

    def all_say_so():
        return all(cause in (each.service.unready() or "") for each in services)

    await until(all_say_so, 10)
    caplog.clear()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        await yard.call("GET", "/jobs")
        assert all_say_so()
    assert [each.message for each in caplog.records if "database" in each.name] == []


async def recovers(yard):
    await until(lambda: not any(each.service.unready() for each in (yard.settings, yard.scheduler, yard.api)))
    await yard.ok("POST", "/jobs", JOB)


@pytest.fixture(autouse=True)
def impatience(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr("jobyard_overview.calls._PATIENCE_SECONDS", 1.5)


async def test_a_full_disk_is_named_and_keeps_every_service_unready_until_there_is_space(
    postgres, tmp_path, monkeypatch, caplog
):
    with small_disk(postgres) as (disk, identity):
        async with yard_as_a_role(postgres, tmp_path, monkeypatch, disk) as (yard, _):
            subprocess.run(["sh", "-c", f"cat /dev/zero > {disk}/filler"], capture_output=True, **identity)
            services = [yard.settings, yard.scheduler, yard.api]
            await lasts(yard, caplog, "disk is full", services, seconds=3)
            assert await readiness(yard) == (503, "waiting for PostgreSQL (PostgreSQL's disk is full)\n")
            # A new session has to write this cache again, as it does after many changes to the catalog.
            hide = f"find {disk}/ -name pg_internal.init -exec mv {{}} {{}}.old ;"
            subprocess.run(hide.split(), check=True, cwd="/", **identity)
            with pytest.raises(asyncpg.PostgresError) as refusal:
                await asyncpg.connect(yard.database_url)
            assert trouble_connecting(refusal.value) == DISK_FULL
            (disk / "filler").unlink()
            await recovers(yard)
            assert caplog.text.count("PostgreSQL works again") == 3


async def test_each_other_refusal_is_named_until_it_is_mended(postgres, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("jobyard_server.database.health._QUIET_SECONDS", 0.3)
    end_sessions = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'limited'"
    async with yard_as_a_role(postgres, tmp_path, monkeypatch) as (yard, admin):
        everyone = [yard.settings, yard.scheduler, yard.api]
        for cause, change, broken, mended, services in [
            ("read-only", "ALTER ROLE limited SET default_transaction_read_only = {}", "on", "off", everyone),
            ("too many connections", "ALTER ROLE limited CONNECTION LIMIT {}", 0, -1, everyone),
            ("password", "ALTER ROLE limited PASSWORD '{}'", "wrong", "right", everyone),
            (
                "denies",
                "{}",
                "REVOKE INSERT ON jobyard.receipts FROM limited",
                "GRANT INSERT ON jobyard.receipts TO limited",
                [yard.scheduler],
            ),
        ]:
            await admin.execute(change.format(broken))
            if services is everyone:
                await admin.execute(end_sessions)
            await lasts(yard, caplog, cause, services, seconds=0.6)
            await admin.execute(change.format(mended))
            await recovers(yard)


@pytest.mark.parametrize(
    "form", ["{login}@{hosts}/{name}", "{login}@/{name}?host=127.0.0.1,127.0.0.1&port={ports}"]
)
async def test_each_host_of_the_url_has_its_own_time_to_answer(postgres, database_url, monkeypatch, form):
    monkeypatch.setattr("jobyard_server.database.pool._CONNECT_SECONDS", 1, raising=False)
    login, name = database_url.partition("@")[0], database_url.rpartition("/")[2]
    async with (
        Proxy(lambda: [postgres.access.port]) as first,
        Proxy(lambda: [postgres.access.port]) as second,
    ):
        ports = [str(first.port), str(second.port)]
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
        url = form.format(login=login, name=name, hosts=hosts, ports=",".join(ports))
        database = Database(url, "test")
        with first.silence():
            async with asyncio.timeout(20):
                applied, connection = await asyncio.gather(migrate_when_reachable(url), database.connect())
            assert (applied, await connection.fetchval("SELECT current_database()")) == (0, name)
            await connection.close()
        # It stays with the host that works, until that one fails too.
        first.cut()
        with first.refusing(), second.refusing(), pytest.raises(Unavailable, match=r"host 1: .*; host 2: "):
            await database.connect()
        with second.refusing():
            await (await database.connect()).close()


@pytest.mark.parametrize("variables", [{}, {"PGPORT": "7,8", "PGHOST": "x,y"}, {"PGPORT": "9"}])
def test_the_urls_of_single_hosts_mean_to_asyncpg_what_the_whole_url_does(variables, monkeypatch):
    def read(url):
        nothing = dict.fromkeys(inspect.signature(_parse_connect_dsn_and_args).parameters)
        addresses, rest = _parse_connect_dsn_and_args(**nothing | {"dsn": url})
        return [(each, rest.user, rest.password, rest.database, rest.server_settings) for each in addresses]

    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for rest in (
        "u:p%40@a:1,c/d?options=-c%20a%3Db",
        "%2Ftmp,b:2/d",
        "/d?host=a:1,b&port=3,4",
        "u@/d?host=a,b:5",
        "a,b",
        "/d",
    ):
        url = f"postgresql://{rest}"
        assert [each for single in url_for_each_host(url) for each in read(single)] == read(url)
    with_ipv6 = [each for single in url_for_each_host("postgresql://u@a:1,[::1]/d") for each in read(single)]
    assert with_ipv6 == read("postgresql://u@/d?host=a:1,[::1]")
