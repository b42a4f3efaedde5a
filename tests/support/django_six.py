"""Runs programs with Django 6, which needs a newer Python than the tests may have."""

import os
import subprocess
import sys
from functools import cache

from tests.support.processes import ROOT, Process


@cache
def python():
    if sys.version_info >= (3, 12):
        return sys.executable
    subprocess.run([ROOT / "scripts/install-django"], check=True)
    return str(ROOT / ".venv-django/bin/python")


def start(yard, *arguments, probed=False, **variables):
    process = Process(arguments, os.environ | variables, yard.folder, probed, program=[python()])
    yard.callback(process.destroy)
    return process


async def executor(yard, *options, **variables):
    command = ("-m", "jobyard_cli", "executor", "jobyard.django.worker:app", *options)
    return await start(yard, *command, probed=True, **variables).ready()
