import asyncio
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from jobyard.client.addresses import read_env_file
from jobyard_cli.dev import ports
from jobyard_cli.dev.leftovers import end_leftovers, record_processes
from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_cli.dev.restarts import Backoff
from jobyard_server.schema.migrate import migrate_when_reachable
from tests.support.processes import NO_CERTIFICATES, free_port
from tests.support.quick_postgres import make_quick
from tests.support.waiting import until_sync

APP = """
import asyncio
import os
from pathlib import Path

from jobyard import App, Context

app = App("shop")


@app.job()
async def double(ctx: Context, n: int) -> int:
    return 2 * n


@app.job()
async def variables(ctx: Context) -> list[str]:
    return [name for name in os.environ if name.startswith("JOBYARD_")]


@app.job()
async def linger(ctx: Context) -> str:
    Path("started").touch()
    while not Path("finish").exists():
        await asyncio.sleep(0.02)
    return "finished"
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Dev:
    """One `jobyard dev`, as its user sees it."""

    def __init__(self, project, log, arguments, data):
        self.env_file = project / data / "env"
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "jobyard_cli", "dev", "--data-dir", data, *arguments],
                cwd=project,
                env=os.environ | NO_CERTIFICATES,
                stdout=output,
                stderr=output,
            )

    @property
    def output(self):
        return self._log.read_text()

    def ready(self):
        until_sync(lambda: "Sign in" in self.output or self.process.poll() is not None, timeout=90)
        assert self.process.poll() is None, self.output
        self.env = read_env_file(self.env_file)
        return self

    def failure(self):
        assert self.process.wait(60) == 1
        return self.output

    def stop(self, number=signal.SIGTERM):
        family = self.family()
        self.process.send_signal(number)
        assert self.process.wait(60) == 0, self.output
        until_sync(lambda: not any(map(is_alive, family)))

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def child(self, name):
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if name in (child.name(), *child.cmdline()):
                    return child
        return None

    def call(self, path, body=None):
        request = urllib.request.Request(
            f"{self.env['JOBYARD_URL']}/api/v1{path}",
            json.dumps(body).encode() if body else None,
            {"Authorization": f"Bearer {self.env['JOBYARD_TOKEN']}", "Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
            return json.load(reply)

    def persistently(self, path, body=None):
        """`call`, through an outage."""

        def attempt():
            with suppress(OSError):
                return self.call(path, body)

        return until_sync(attempt, timeout=60)

    def enqueue(self, job_type, **args):
        return self.persistently("/jobs", {"app": "shop", "type": job_type, "args": args})["id"]

    def result(self, job_id):
        return until_sync(lambda: self.persistently(f"/jobs/{job_id}").get("result"), timeout=60)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "shop.py").write_text(APP)
    return folder


@pytest.fixture(scope="session")
def used_postgres(tmp_path_factory):
    with LocalPostgres(tmp_path_factory.mktemp("used")) as server:
        asyncio.run(make_quick(server))
        asyncio.run(migrate_when_reachable(server.url))
    return server


@pytest.fixture
def start(project, tmp_path, used_postgres):
    runs = []

    def start(*arguments, data=".jobyard", own_port=True, from_scratch=False):
        if not (from_scratch or runs):
            # Making a database is a third of the work of a first start.
            folder = shutil.copytree(used_postgres.directory, project / data / "postgres")
            access = {"port": free_port(), "password": used_postgres.access.password}
            (folder / "access.json").write_text(json.dumps(access))
        # Otherwise 8080 is preferred, which a test on another worker could take while the API is down.
        if own_port:
            arguments = ("--port", str(free_port()), *arguments)
        runs.append(Dev(project, tmp_path / f"dev-{len(runs)}.log", arguments, data))
        return runs[-1]

    yield start
    for run in runs:
        run.process.kill()
        run.process.wait()
        print(run.output)


def test_dev_says_where_it_is_runs_a_job_and_keeps_its_secrets_from_the_app(start, project, monkeypatch):
    for name in ("JOBYARD_DATABASE_URL", "JOBYARD_ADMIN_TOKEN", "JOBYARD_TOKEN"):
        monkeypatch.setenv(name, "meant for another installation")
    dev = start("shop:app", "--slots", "3", from_scratch=True).ready()

    assert set(dev.env) == {"JOBYARD_URL", "JOBYARD_TOKEN", "JOBYARD_NATS_URL", "JOBYARD_DATABASE_URL"}
    assert stat.S_IMODE(dev.env_file.stat().st_mode) == 0o600
    assert f"{dev.env['JOBYARD_URL']}/sign-in?token={dev.env['JOBYARD_TOKEN']}" in dev.output
    assert (project / ".jobyard/.gitignore").read_text() == "*\n"
    assert dev.result(dev.enqueue("variables")) == ["JOBYARD_LOG_FORMAT", "JOBYARD_NATS_URL"]
    assert [server["slots"] for server in until_sync(lambda: dev.call("/overview")["servers"])] == [3]
    for process in dev.family():
        # PostgreSQL's processes come and go.
        with suppress(psutil.NoSuchProcess):
            assert dev.env["JOBYARD_TOKEN"] not in " ".join(process.cmdline())
    pids = {process.pid for process in dev.family()}
    assert {link.laddr.ip for link in psutil.net_connections() if link.pid in pids} == {"127.0.0.1"}

    dev.stop(signal.SIGHUP)
    assert not dev.env_file.exists()


def test_ctrl_c_lets_a_running_job_finish_and_the_next_run_remembers_it(start, project):
    dev = start("shop:app").ready()
    job = dev.enqueue("linger")
    until_sync((project / "started").exists)
    dev.process.send_signal(signal.SIGINT)
    until_sync(lambda: not dev.env_file.exists())
    (project / "finish").touch()
    assert dev.process.wait(60) == 0

    again = start().ready()
    assert again.env["JOBYARD_TOKEN"] == dev.env["JOBYARD_TOKEN"]
    assert again.call(f"/jobs/{job}")["result"] == "finished"


def test_a_second_ctrl_c_does_not_wait_for_running_jobs(start, project):
    dev = start("shop:app").ready()
    dev.enqueue("linger")
    until_sync((project / "started").exists)
    family = dev.family()
    dev.process.send_signal(signal.SIGINT)
    until_sync(lambda: "Ctrl-C again" in dev.output)
    dev.process.send_signal(signal.SIGINT)
    assert dev.process.wait(15) == 0
    until_sync(lambda: not any(map(is_alive, family)))


def test_a_save_restarts_only_the_executor_and_one_that_mends_an_error_recovers(start, project):
    def save(text):
        # Saves within one second, and of one size, look alike to Python's cache of compiled files.
        (project / "shop.py").write_text(text)
        os.utime(project / "shop.py", (10**9, 10**9))

    save(APP + "def broken(:")
    dev = start("shop:app", "--reload").ready()
    assert "SyntaxError" in dev.output
    others = [dev.child(name) for name in ("scheduler", "settings-service", "overview-api", "nats-server")]
    save(APP)
    lingering = dev.enqueue("linger")
    until_sync((project / "started").exists)

    save(APP.replace("2 * n", "3 * n"))
    until_sync(lambda: "stopping, with 1 jobs running" in dev.output)
    assert dev.result(dev.enqueue("double", n=1)) == 3
    (project / "finish").touch()
    assert dev.result(lingering) == "finished"
    assert len(dev.call(f"/jobs/{lingering}")["history"]) == 1

    save("import no_such_library")
    until_sync(lambda: dev.output.count("It starts again when you save") == 2)
    waiting = dev.enqueue("double", n=1)
    save(APP.replace("2 * n", "4 * n"))
    assert dev.result(waiting) == 4
    assert all(map(is_alive, others))
    assert "starting it again in" not in dev.output
    dev.stop()


def test_a_stop_during_start_up_leaves_nothing_running(start):
    dev = start("shop:app")
    until_sync(lambda: dev.child("scheduler"))
    dev.stop()


def test_every_process_that_is_killed_comes_back(start):
    dev = start("shop:app").ready()
    before = dev.enqueue("double", n=1)
    dev.result(before)
    for name in ("executor", "scheduler", "settings-service", "overview-api", "nats-server", "postgres"):
        dev.child(name).kill()

    assert dev.result(dev.enqueue("double", n=2)) == 4
    assert dev.result(before) == 2
    assert until_sync(lambda: dev.child("settings-service"))
    dev.stop()


def test_the_services_follow_a_server_whose_port_was_taken_while_it_was_down(start):
    dev = start("shop:app").ready()
    old_url, server = dev.env["JOBYARD_NATS_URL"], dev.child("nats-server")
    dev.process.send_signal(signal.SIGSTOP)
    server.kill()

    def squat():
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", urlsplit(old_url).port))

    with until_sync(squat):
        dev.process.send_signal(signal.SIGCONT)
        until_sync(lambda: read_env_file(dev.env_file)["JOBYARD_NATS_URL"] != old_url)
        assert dev.result(dev.enqueue("double", n=2)) == 4


@pytest.mark.parametrize("tethers_too", [False, True])
def test_after_kill_9_the_next_run_works_and_nothing_of_the_last_is_left(start, tethers_too):
    dev = start("shop:app").ready()
    job = dev.enqueue("double", n=21)
    dev.result(job)
    family = dev.family()
    while tethers_too and (tether := dev.child("/bin/sh")):
        tether.kill()
    dev.process.kill()
    if not tethers_too:
        until_sync(lambda: not any(map(is_alive, family)))
        assert not dev.env_file.exists()

    again = start("shop:app").ready()
    assert not any(map(is_alive, family))
    assert again.result(job) == 42
    assert again.result(again.enqueue("double", n=2)) == 4


def test_two_run_side_by_side_but_not_in_one_folder(start):
    one, two = (
        start("shop:app", data=data, own_port=False, from_scratch=True) for data in ("data one", "data two")
    )
    assert not set(one.ready().env.values()) & set(two.ready().env.values())
    assert "another `jobyard dev` is using" in start(data="data one").failure()
    assert one.env_file.exists()
    assert [dev.result(dev.enqueue("double", n=2)) for dev in (one, two)] == [4, 4]


def test_a_port_that_was_asked_for_is_refused_while_taken_and_remembered_once_used(start):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        assert f"port {port} is taken" in start("--port", str(port), own_port=False).failure()
    start("--port", str(port), own_port=False).ready().stop()
    assert start(own_port=False).ready().env["JOBYARD_URL"] == f"http://127.0.0.1:{port}"


def test_a_server_that_dies_during_start_up_ends_dev(start, project):
    (project / "slow.py").write_text("import threading\nthreading.Event().wait()\n")
    dev = start("slow:app")
    until_sync(lambda: dev.child("executor"))
    dev.child("nats-server").kill()
    assert "NATS ended during start-up" in dev.failure()


def test_an_app_that_cannot_be_imported_ends_dev_with_its_error(start, project):
    (project / "broken.py").write_text("import no_such_library\n")
    dev = start("broken:app")
    until_sync(lambda: dev.child("scheduler"))
    family = dev.family()
    assert "No module named 'no_such_library'" in dev.failure()
    until_sync(lambda: not any(map(is_alive, family)))
    assert not dev.env_file.exists()


def test_a_data_folder_that_cannot_be_made_is_a_clear_error(start):
    assert "cannot keep data in" in start(data="shop.py/data", from_scratch=True).failure()


def test_a_recorded_pid_is_left_alone_once_it_names_another_process_or_the_folder_is_a_copy(tmp_path):
    (tmp_path / "copy").mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        record_processes(tmp_path, [bystander.pid])
        record = json.loads((tmp_path / "processes.json").read_text())
        (tmp_path / "copy/processes.json").write_text(json.dumps(record))
        end_leftovers(tmp_path / "copy")
        record["started_at"][str(bystander.pid)] -= 60
        (tmp_path / "processes.json").write_text(json.dumps(record))
        end_leftovers(tmp_path)
    assert bystander.returncode == os.EX_OK


def test_restarts_slow_down_while_a_process_keeps_dying_and_not_once_it_has_lasted():
    backoff, delays = Backoff(), []
    for now in (0, 1, 2, 3, 4, 5, 6, 60):
        delays.append(backoff.ended(now))
        backoff.started(now)
    assert delays == [0.2, 0.4, 0.8, 1.6, 3.2, 5, 5, 0.2]


def test_a_port_that_is_not_bound_yet_is_not_given_out_again():
    assert len({ports.free_port() for _ in range(1_000)}) == 1_000
