"""Jobyard, installed outside the checkout, runs a job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.waiting import until_sync

CHECKOUT = Path(__file__).parents[2]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

APP = """
from jobyard import App, Context

app = App("shop")


@app.job()
def greet(ctx: Context, name: str) -> str:
    return f"Hello, {name}"
"""

# A cold cache means downloading every dependency.
pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    program = os.environ.get("UV") or shutil.which("uv") or CHECKOUT / ".tools/bin/uv"
    assert Path(program).exists(), "uv is not installed: `make test` installs it"
    return run(program, *arguments, cwd="/", umask=0o022)


@pytest.fixture
def home():
    # Not under tmp_path, whose parents an ordinary user cannot enter when the tests run as root.
    with TemporaryDirectory(prefix="jobyard install ") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def source(tmp_path):
    """What a commit of the work tree would hold, so that uncommitted changes are tested too."""
    copy = tmp_path / "source"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    return copy


def install(home, requirement, python=sys.executable):
    uv("venv", "--python", python, home / "venv")
    uv("pip", "install", "--python", home / "venv", "--link-mode=copy", "--compile-bytecode", requirement)


def greeting_from_dev(home, **identity):
    project, log = home / "project", home / "dev.log"
    project.mkdir()
    (project / "shop.py").write_text(APP)
    (project / "shop.py").chmod(0o644)
    if identity:
        os.chown(project, identity["user"], identity["group"])
    jobyard = home / "venv/bin/jobyard"
    options = {"cwd": project, "env": {"PATH": os.environ["PATH"], "HOME": str(project)}, **identity}
    with (
        log.open("w") as output,
        subprocess.Popen([jobyard, "dev", "shop:app"], stdout=output, stderr=output, **options) as dev,
    ):
        try:
            until_sync(lambda: (project / ".jobyard/env").exists() or dev.poll() is not None, timeout=90)
            assert dev.poll() is None, log.read_text()
            job = ["shop", "greet", "--args", '{"name": "Ada"}']
            greeting = run(jobyard, "enqueue", *job, "--wait", timeout=60, **options)
        finally:
            dev.terminate()
    assert dev.returncode == 0, log.read_text()
    return greeting


def python_for_nobody():
    check = "import sys; sys.exit(sys.version_info < (3, 11))"
    for python in (sys.executable, "/usr/local/bin/python3", "/usr/bin/python3"):
        try:
            if subprocess.run([python, "-c", check], capture_output=True, cwd="/", **NOBODY).returncode == 0:
                return python
        except OSError:
            continue
    return None


@pytest.mark.long
def test_a_built_wheel_runs_a_job_for_an_ordinary_user(source, home):
    python, identity = (python_for_nobody(), NOBODY) if os.geteuid() == 0 else (sys.executable, {})
    if python is None:
        pytest.skip("no Python of 3.11 or newer is open to an ordinary user")
    uv("build", "--wheel", "--out-dir", home / "dist", source)
    (wheel,) = (home / "dist").glob("*.whl")
    install(home, wheel, python)
    assert "Hello, Ada" in greeting_from_dev(home, **identity)


@pytest.mark.long
def test_an_install_from_a_git_url_runs_a_job(source, home):
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    plain = {"PATH": os.environ["PATH"]}
    for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run(*git, *step, env=plain)
    install(home, f"git+{source.as_uri()}")
    assert "Hello, Ada" in greeting_from_dev(home)
