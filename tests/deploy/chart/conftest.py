import itertools
import os

import pytest

from tests.deploy.chart.control_plane import ControlPlane, Namespace
from tests.deploy.chart.helm import Helm

_NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm"), os.devnull, "jobyard")


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.start()
        yield plane


@pytest.fixture
def namespace(plane):
    return Namespace(plane, f"test-{next(_NUMBERS)}")


@pytest.fixture
def helm(plane, namespace):
    return Helm(plane.kubeconfig.parent, plane.kubeconfig, namespace.name)
