"""For the commands that a test cannot run whole, as much of each as it can."""

import re
import shlex
import sys

from tests.deploy.rendering import parse, run
from tests.support.processes import ROOT

# The peers' libraries are installed only for a benchmark.
_PARSE_BENCHMARK_OPTIONS = """
import sys, unittest.mock
for peer in ("celery", "pgqueuer", "procrastinate"):
    sys.modules[f"tests.benchmarks.{peer}_side"] = unittest.mock.MagicMock()
from tests.benchmarks.__main__ import main
main.make_context("bench", sys.argv[1:])
"""


def make(words, folder):
    """The target exists, and a benchmark takes the options. `test_demo` runs the demo."""
    planned = run("make", "--dry-run", "--no-print-directory", *words[1:], cwd=ROOT)
    if benchmark := re.search(r"-m tests\.benchmarks(.*)", planned):
        run(sys.executable, "-c", _PARSE_BENCHMARK_OPTIONS, *shlex.split(benchmark[1]), cwd=ROOT)


def docker(words, folder):
    """The Dockerfile is there. `test_trial` follows its steps."""
    assert words[1] == "push" or (ROOT / words[words.index("-f") + 1]).is_file()


def helm(words, folder):
    """The chart has the value that is set. `make test-chart` installs it and runs its test."""
    if words[1] != "test":
        (values,) = parse((ROOT / words[3] / "values.yaml").read_text())
        section, name = words[words.index("--set") + 1].partition("=")[0].split(".")
        assert name in values[section]


def install(words, folder):
    """Nothing: `test_install` installs Jobyard in a new virtual environment."""


STAND_INS = {
    "make ": make,
    "docker ": docker,
    "helm ": helm,
    "python3 -m venv ": install,
    "pip install .": install,
}
