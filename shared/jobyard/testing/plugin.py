"""The pytest plugin, which pytest loads wherever Jobyard is installed."""

from collections.abc import Iterator

import pytest

from jobyard.testing.services import dev_services


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("jobyard_app", "MODULE:APP whose handlers the jobyard_services fixture runs")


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
