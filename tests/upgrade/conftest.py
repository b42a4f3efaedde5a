"""The source of release 0.1.0, which runs on the current interpreter and packages. The archive was made by:

git archive 7178a7d shared services examples/node | xz -9 > tests/upgrade/jobyard-0.1.0.tar.xz

`package.json` and its lock file here are those of the release's Node.js example,
and `make test` installs them first.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.node import npm_ci

pytest.register_assert_rewrite("tests.upgrade.cases", "tests.upgrade.installation")


@dataclass
class Release:
    folder: Path

    @property
    def variables(self):
        """A Python process with these runs the release, and so do its children."""
        packages = [self.folder / "shared", *(self.folder / "services").iterdir()]
        return {"PYTHONPATH": os.pathsep.join(map(str, packages))}


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("released"))
    archive = Path(__file__).with_name("jobyard-0.1.0.tar.xz")
    shutil.unpack_archive(archive, release.folder, filter="data")
    (release.folder / "examples/node/node_modules").symlink_to(npm_ci(archive.parent))
    where = subprocess.check_output(
        [sys.executable, "-c", "import jobyard_cli; print(jobyard_cli.__file__)"],
        env=os.environ | release.variables,
        text=True,
    )
    assert where.startswith(str(release.folder))
    return release
