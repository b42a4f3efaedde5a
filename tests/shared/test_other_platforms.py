"""The client in programs unlike the services: patched by gevent, or on Windows."""

import asyncio
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.processes import ROOT

UNDER_GEVENT = """
from gevent import monkey
monkey.patch_all()

import django, gevent
from django.conf import settings
from django.db import connection
from tests.support.shop import add

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
django.setup()

def request(number):
    job = add.enqueue_sync(number)
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return job.result_sync(30)

never = add.options(delay="1h").enqueue_sync(0)
with gevent.Timeout(0.05, False):
    never.result_sync()
waiting = gevent.spawn(never.result_sync)
requests = gevent.joinall([gevent.spawn(request, number) for number in range(20)], raise_error=True)
waiting.kill()
print(sum(each.value for each in requests))
"""

# No test runs on Windows itself. This takes away what Python lacks there.
AS_ON_WINDOWS = """
import asyncio, os, signal, ssl, sys, sysconfig, uuid, zoneinfo, aiohttp, click, rich.console

for name in ("fork", "register_at_fork", "killpg", "getuid", "geteuid"):
    delattr(os, name)
del signal.SIGHUP, signal.SIGKILL, signal.SIGUSR2
sys.modules.update(dict.fromkeys(["uvloop", "fcntl", "pwd", "grp", "resource", "termios"]))

import jobyard.testing.plugin
from jobyard import App, subscribe
from jobyard_cli.main import main

async def add(ctx, a: int, b: int = 1) -> int: ...

print(App("shop").job(add).enqueue_sync(209).result_sync(30), flush=True)
sys.platform, sys.argv = "win32", ["jobyard", "executor", "shop:app"]
main()
"""


@pytest.mark.parametrize(
    ("program", "errors"),
    [
        (UNDER_GEVENT, ""),
        (
            AS_ON_WINDOWS,
            "Error: on Windows, only Jobyard's clients work: run this in WSL, or in a container\n",
        ),
    ],
    ids=["gevent", "Windows"],
)
async def test_the_client_works_there(yard, program, errors):
    await yard.executor()
    run = await asyncio.to_thread(
        subprocess.run, [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    )
    assert (run.stdout, run.stderr) == ("210\n", errors)


def test_an_installation_on_windows_does_not_ask_for_uvloop():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [marker] = [each.marker for each in map(Requirement, listed) if each.name == "uvloop"]
    assert [marker.evaluate({"sys_platform": name}) for name in ("win32", "linux")] == [False, True]


async def test_an_executor_refuses_an_app_that_applies_the_monkey_patch(bare_yard, tmp_path):
    (tmp_path / "patched.py").write_text(
        "import gevent.monkey, jobyard\ngevent.monkey.patch_all()\napp = jobyard.App('shop')\n"
    )
    code, output = await bare_yard.command("executor", "patched:app", PYTHONPATH=str(tmp_path))
    assert (code, "patch in your web server's entry point" in output) == (1, True)
