import asyncio

import pytest

from tests.simulation.database import SimulatedDatabase
from tests.simulation.world import World
from tests.support import shop


@pytest.fixture(scope="session")
def simulated_database(postgres):
    return asyncio.run(SimulatedDatabase.create(postgres.url))


@pytest.fixture
async def world(simulated_database):
    """A scheduler for the app `shop`, with no NATS and a clock that the test moves."""
    async with World(simulated_database) as world:
        await world.declare(shop.app)
        yield world
