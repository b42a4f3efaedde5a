"""One installation for all tests of limits: real processes, each with the memory that Kubernetes gives it."""

import asyncio
import resource

import pytest
import pytest_asyncio
from ruamel.yaml import YAML

from jobyard_cli.dev.nats import LocalNats
from tests.conftest import own_database
from tests.limits.routes import Routes
from tests.support.processes import ROOT
from tests.support.yard import ADMIN_TOKEN, Yard


def memory_limit(service):
    [manifest] = (ROOT / "deploy/kubernetes").glob(f"*/{service}.yaml")
    [deployment] = (each for each in YAML(typ="safe").load_all(manifest) if each["kind"] == "Deployment")
    memory = deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"]
    return int(memory[:-2]) * {"Mi": 2**20, "Gi": 2**30}[memory[-2:]]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def installation(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    with LocalNats(folder / "nats") as nats, pytest.MonkeyPatch.context() as monkeypatch:
        async with own_database(postgres) as url, Yard(url, nats, folder, monkeypatch) as yard:
            yard.services = {
                "settings-service": yard.process("settings-service", JOBYARD_ADMIN_TOKEN=ADMIN_TOKEN),
                "scheduler": yard.process("scheduler"),
                "overview-api": yard.process("overview-api", "--port", yard.port),
                "executor": yard.process("executor", "tests.limits.handlers:app", "--slots", 2),
            }
            for name, process in yard.services.items():
                # Address space would count what is only reserved. The executor's children inherit the limit.
                resource.prlimit(process.popen.pid, resource.RLIMIT_DATA, (memory_limit(name),) * 2)
            await asyncio.gather(*(process.ready() for process in yard.services.values()))
            yield Routes(yard, await yard.connect())


@pytest_asyncio.fixture(loop_scope="module")
async def routes(installation):
    """After each test, the same processes still run a job, and none has logged a fault."""
    yield installation
    assert await (await installation.over_nats.types["give"].enqueue(size=3)).result(60) == "x"
    for process in installation.yard.services.values():
        await process.ready()
        assert '"ERROR"' not in process.output.upper()
