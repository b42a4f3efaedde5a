import os
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import nats
import psutil
import pytest

from jobyard.errors import JobyardError
from jobyard_cli.dev import programs
from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.ports import is_free
from jobyard_cli.dev.postgres import LocalPostgres
from tests.support.waiting import until_sync

both = pytest.mark.parametrize("kind", [LocalPostgres, LocalNats])
either_end = pytest.mark.parametrize("end", ["stop", "kill"])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "it's a $folder"


async def value(url, query):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


@asynccontextmanager
async def jetstream(url):
    connection = await nats.connect(url, allow_reconnect=False)
    try:
        yield connection.jetstream()
    finally:
        await connection.close()


@either_end
async def test_postgres_comes_back_at_the_same_address_with_its_rows(folder, end):
    with LocalPostgres(folder) as server:
        url = server.url
        await value(url, "CREATE TABLE kept AS SELECT 7 AS n")
        getattr(server, end)()
    with LocalPostgres(folder) as server:
        assert server.url == url
        assert await value(url, "SELECT n FROM kept") == 7
        assert ("automatic recovery" in server.log.read_text()) == (end == "kill")


@either_end
async def test_nats_comes_back_at_the_same_address_with_its_streams(folder, end):
    with LocalNats(folder) as server:
        url = server.url
        async with jetstream(url) as streams:
            await streams.add_stream(name="kept", subjects=["kept"])
            await streams.publish("kept", b"7")
        getattr(server, end)()
        server.start()
        assert server.url == url
        async with jetstream(url) as streams:
            assert (await streams.get_msg("kept", 1)).data == b"7"


async def test_postgres_has_its_own_settings_whatever_the_variables_of_another_server_say(
    folder, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("PGDATA", str(folder / "elsewhere"))
        patch.setenv("PGDATESTYLE", "German")
        server = LocalPostgres(folder)
        server.start()
    with server:
        for name, expected in {
            "fsync": "on",
            "synchronous_commit": "on",
            "server_encoding": "UTF8",
            "datestyle": "ISO, MDY",
            "max_connections": "200",
            "unix_socket_directories": "",
        }.items():
            assert await value(server.url, f"SHOW {name}") == expected


async def test_postgres_logs_neither_statements_nor_rows_nor_its_password(folder):
    with LocalPostgres(folder) as server:
        await value(server.url, "CREATE TABLE once (word text UNIQUE)")
        with pytest.raises(asyncpg.UniqueViolationError):
            await value(server.url, "INSERT INTO once VALUES ('confidential'), ('confidential')")
    log = server.log.read_text()
    assert "duplicate key" in log
    assert "confidential" not in log
    assert server.access.password not in log


async def test_postgres_refuses_a_wrong_password(folder):
    with LocalPostgres(folder) as server, pytest.raises(asyncpg.InvalidPasswordError):
        await value(server.url.replace(server.access.password, "wrong"), "SELECT 1")


def test_nats_refuses_a_client_without_credentials(folder):
    with LocalNats(folder) as server, socket.create_connection(("127.0.0.1", server.access.port)) as link:
        link.sendall(b"CONNECT {}\r\nPING\r\n")
        with link.makefile("rb") as lines:
            lines.readline()
            assert b"Authorization Violation" in lines.readline()


@both
def test_a_server_listens_only_on_loopback_and_keeps_its_password_private(folder, kind):
    with kind(folder) as server:
        port, password = server.access.port, server.access.password
        assert {link.laddr.ip for link in psutil.net_connections() if link.laddr[1:] == (port,)} == {
            "127.0.0.1"
        }
        assert password not in " ".join(psutil.Process(server.pid).cmdline())
        holders = [path for path in folder.iterdir() if path.is_file() and password in path.read_text()]
        assert {stat.S_IMODE(path.stat().st_mode) for path in holders} == {0o600}


@both
def test_a_server_moves_when_its_port_has_been_taken(folder, kind):
    with kind(folder) as server:
        before = urlsplit(server.url)
    with socket.create_server(("127.0.0.1", before.port)), server:
        after = urlsplit(server.url)
    assert after.port != before.port
    assert after.password == before.password


@both
def test_a_server_dies_with_the_process_that_started_it(folder, kind):
    script = (
        f"import sys, pathlib, {kind.__module__} as module\n"
        f"server = module.{kind.__name__}(pathlib.Path(sys.argv[1]))\n"
        "server.start(); print(server.access.port, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, folder], **pipes) as parent:
        port = int(parent.stdout.readline())
        parent.kill()
        until_sync(lambda: is_free(port))
    with kind(folder) as server:
        assert server.access.port == port


async def test_a_server_outlives_the_thread_that_started_it(folder):
    server = LocalPostgres(folder)
    with ThreadPoolExecutor() as threads:
        pid = threads.submit(lambda: server.start() or server.pid).result()
    with server:
        assert await value(server.url, "SELECT 1") == 1
        assert server.pid == pid


def test_postgres_starts_after_sigkill_though_its_old_pid_is_in_use(folder):
    with LocalPostgres(folder) as server:
        os.kill(server.pid, signal.SIGKILL)
        until_sync(lambda: not server.running)
        owner = (folder / "data").stat().st_uid
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=owner) as bystander:
            pid_file = folder / "data/postmaster.pid"
            pid_file.write_text(f"{bystander.pid}\n" + pid_file.read_text().partition("\n")[2])
            server.start()
            assert bystander.poll() is None


async def test_an_interrupted_first_start_of_postgres_does_not_spoil_the_folder(folder):
    script = (
        "import sys, pathlib; from jobyard_cli.dev.postgres import LocalPostgres\n"
        "LocalPostgres(pathlib.Path(sys.argv[1])).start()"
    )
    with subprocess.Popen([sys.executable, "-c", script, folder]) as first:
        until_sync(lambda: any(folder.glob("*/PG_VERSION")))
        first.kill()
    with LocalPostgres(folder) as server:
        assert await value(server.url, "SELECT current_database()") == "jobyard"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has to hand PostgreSQL to another user")
def test_under_root_postgres_runs_unprivileged_below_a_folder_that_stays_closed(tmp_path):
    tmp_path.chmod(0o700)
    with LocalPostgres(tmp_path / "postgres") as server:
        assert 0 not in psutil.Process(server.pid).uids()
        assert "CapEff:\t0000000000000000" in Path(f"/proc/{server.pid}/status").read_text()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


def test_a_server_that_cannot_start_shows_the_end_of_its_log(folder):
    with LocalPostgres(folder) as server:
        (folder / "data/postgresql.conf").write_text("no_such_setting = 1\n")
    with pytest.raises(JobyardError, match=r"(?s)PostgreSQL did not start.*no_such_setting"):
        server.start()


def test_data_from_another_version_of_postgres_names_that_version(folder):
    (folder / "data").mkdir(parents=True)
    (folder / "data/PG_VERSION").write_text("99\n")
    with pytest.raises(JobyardError, match="written by PostgreSQL 99"):
        LocalPostgres(folder).start()


@pytest.mark.parametrize(("kind", "package"), [(LocalPostgres, "postgresql"), (LocalNats, "nats-server")])
def test_a_missing_program_is_reported_with_the_command_that_installs_it(folder, monkeypatch, kind, package):
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setattr(sys, "base_prefix", str(folder))
    monkeypatch.setattr(programs, "PACKAGE_FOLDERS", ())
    with pytest.raises(JobyardError, match=f"is not installed: install it with `.* install {package}"):
        kind(folder).start()
