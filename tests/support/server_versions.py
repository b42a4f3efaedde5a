"""The versions of the PostgreSQL and the NATS that the tests start."""

import re
import subprocess
from functools import cache

import pytest

from jobyard_cli.dev.programs import find_nats, find_postgres


@cache
def versions():
    said = (
        subprocess.check_output([each, "--version"], text=True) for each in (find_postgres(), find_nats())
    )
    return [re.search(r"\d[\d.]*", each)[0] for each in said]


def has_nats(*version):
    """That one, or a later one."""
    return tuple(map(int, versions()[1].split("."))) >= version


def needs_nats(major, minor):
    reason = f"needs NATS {major}.{minor} or later, which `make test-servers` has"
    return pytest.mark.skipif(not has_nats(major, minor), reason=reason)
