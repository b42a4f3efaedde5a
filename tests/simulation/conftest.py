import pytest

from tests.simulation.database import SimulatedDatabase
from tests.simulation.flow_puppet import FlowPuppet
from tests.simulation.scenario import Scenario
from tests.support import shop


@pytest.fixture(scope="session")
async def simulated_database(postgres):
    database = await SimulatedDatabase.create(postgres.url)
    yield database
    database.close()


@pytest.fixture
async def world(simulated_database, monkeypatch, caplog):
    """The services and the app `shop`, with no NATS and a clock that the test moves."""
    async with Scenario(simulated_database, monkeypatch) as world:
        await world.register(shop.app)
        yield world
    assert not [each.getMessage() for each in caplog.get_records("call") if each.levelname == "ERROR"]


@pytest.fixture
def server(world):
    return FlowPuppet(world)


@pytest.fixture
async def flow(server):
    """The lease of a job that has just started."""
    await shop.echo.enqueue()
    return await server.take()
