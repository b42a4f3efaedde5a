import sys

import pytest

from tests.support.processes import ROOT

# The examples import each other as they do when run from their own folder.
sys.path.insert(0, str(ROOT / "examples"))


@pytest.fixture
def data(tmp_path, monkeypatch):
    """An empty data folder for casework, with the tenants `acme` and `other`."""
    from tests.examples.office import add

    monkeypatch.setenv("CASEWORK_DATA", str(tmp_path / "casework"))
    add("tenants", tenant="acme")
    add("tenants", tenant="other")
    return tmp_path / "casework"
