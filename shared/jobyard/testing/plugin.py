"""The pytest plugin, which pytest loads wherever Jobyard is installed."""

from collections.abc import Iterator

import pytest

from jobyard.errors import JobyardError
from jobyard.testing.services import dev_services


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("jobyard_app", "MODULE:APP whose handlers the jobyard_services fixture runs")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """The services' own advice for an unknown app is meant for a deployment."""
    error = call.excinfo and call.excinfo.value
    has_services = "jobyard_services" in getattr(item, "fixturenames", ())
    if has_services and isinstance(error, JobyardError) and "unknown app" in str(error):
        error.add_note("For jobyard_services, name the app in pytest's settings: jobyard_app = MODULE:APP")


@pytest.fixture(scope="session")
def jobyard_services(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[dict[str, str]]:
    """Real services, with an executor for `jobyard_app`. Sets the `JOBYARD_*` variables, and gives them."""
    app, folder = pytestconfig.getini("jobyard_app"), tmp_path_factory.mktemp("jobyard")
    with (
        dev_services(app, folder, cwd=pytestconfig.rootpath) as variables,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables
