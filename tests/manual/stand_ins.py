"""For the commands that a test cannot run whole, as much of each as it can."""

import os
import re
import shlex
import sys

from tests.deploy.rendering import TrialScript, run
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


def trial(words, folder):
    """The script renders its manifests. `test_trial` runs what they describe."""
    assert TrialScript(folder, os.environ).run(*words[1:])


def install(words, folder):
    """Nothing: `test_install` installs Jobyard in a new virtual environment."""


STAND_INS = {"make ": make, "deploy/trial ": trial, "python3 -m venv ": install, "pip install .": install}
