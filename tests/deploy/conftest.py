from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import asyncpg
import pytest

from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_cli.dev.programs import find_nats
from tests.deploy.image import Image

# These need Helm and an API server: `make test-chart` names the folder.
collect_ignore = ["chart"]


@pytest.fixture
def machine():
    # Not under tmp_path, whose parents an ordinary user cannot enter when the tests run as root.
    with TemporaryDirectory(prefix="jobyard-deploy-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
async def stack(machine):
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def nats_image(machine):
    return Image({"PATH": str(find_nats().parent)}, machine)


@pytest.fixture
def postgres_image(tmp_path):
    """Does what PostgreSQL's image does with its variables, and returns the server's address."""

    async def start(variables):
        admin = await asyncpg.connect(server.url)
        await admin.execute(
            f"ALTER ROLE {variables['POSTGRES_USER']} PASSWORD '{variables['POSTGRES_PASSWORD']}'"
        )
        assert await admin.fetchval("SELECT current_database()") == variables["POSTGRES_DB"]
        await admin.close()
        return urlsplit(server.url).netloc.partition("@")[2]

    with LocalPostgres(tmp_path / "postgres") as server:
        yield start
