import asyncio
import gc
import os
import signal
import sys
from contextlib import asynccontextmanager

import pytest
from hypothesis import HealthCheck, settings

from jobyard_cli.dev import ports
from jobyard_cli.dev.nats import LocalNats
from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_scheduler.jobs import inbox_poll
from jobyard_scheduler.mail.settings import mail_settings
from jobyard_scheduler.service import Scheduler
from jobyard_server.catalog.system_app import SYSTEM_DECLARATION
from jobyard_server.database.pool import Database
from jobyard_server.schema.migrate import migrate_when_reachable
from jobyard_settings.releases import declare
from tests.sso.provider import running_provider
from tests.support.databases import ReusedDatabase, own_database
from tests.support.post_office import PostOffice
from tests.support.processes import free_port
from tests.support.quick_postgres import make_quick
from tests.support.server_versions import versions
from tests.support.yard import Yard

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
# For `make fuzz`.
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=20_000)
settings.load_profile("seeded")

# Many images set this, and then every process that a test starts would compile all of its imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Under nohup or in the background these are ignored, which every process that a test starts would inherit.
for signum in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(signum) == signal.SIG_IGN:
        signal.signal(signum, lambda *_: None)


def pytest_configure():
    """`make test-servers` names the versions that it means."""
    asked = os.environ.get("TEST_SERVERS", "").split()
    if asked and not all(
        f"{has}.".startswith(f"{each}.") for has, each in zip(versions(), asked, strict=True)
    ):
        raise pytest.UsageError(f"TEST_SERVERS asks for {asked}, and the tests would start {versions()}")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line("On PostgreSQL {} and NATS {}".format(*versions()))


def pytest_collection_finish():
    """Or the garbage collector would go through all that the tests import, again and again."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session", autouse=True)
def ports_of_this_worker():
    """Or another worker could give its new server the port of one that is restarting here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jobyard_cli.dev.server.free_port", lambda *kept: ports.free_port(*kept, free_port()))
        yield


@pytest.fixture(autouse=True)
async def no_task_outlives_its_test():
    before = asyncio.all_tasks()
    yield
    left = asyncio.all_tasks() - before - {asyncio.current_task()}
    for task in left:
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)


async def prepare(url):
    """The built-in tasks are switched off, so that a test sees no jobs but its own."""
    await migrate_when_reachable(url)
    database = Database(url, "test")
    await declare(database, "system", SYSTEM_DECLARATION)
    async with database.connection() as connection:
        await connection.execute(
            """UPDATE jobyard.definitions SET overrides = '{"enabled": false}' WHERE kind = 'task'"""
        )
    database.close()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A server whose database `jobyard` has the schema, and is the template for each test's own."""
    with LocalPostgres(tmp_path_factory.mktemp("postgres")) as server:
        asyncio.run(make_quick(server))
        asyncio.run(prepare(server.url))
        yield server


@pytest.fixture(scope="session")
async def reused_database(postgres):
    database = ReusedDatabase(postgres)
    yield database
    await database.drop()


@pytest.fixture
async def database_url(postgres, reused_database, request):
    """A new database, except under the fixture `yard`."""
    if "yard" in request.fixturenames:
        await reused_database.make_ready()
        yield reused_database.url
    else:
        async with own_database(postgres) as url:
            yield url


@asynccontextmanager
async def own_yard(database_url, tmp_path, monkeypatch, caplog):
    # The poll is most of what an idle scheduler does. One that is a process of its own keeps its pace.
    monkeypatch.setattr(inbox_poll, "_SECONDS_BETWEEN_POLLS", 0.2)
    with LocalNats(tmp_path / "nats") as nats:
        async with Yard(database_url, nats, tmp_path, monkeypatch) as yard:
            yield yard
    faults = [r.getMessage() for r in caplog.get_records("call") if r.levelname == "ERROR"]
    # asyncpg leaves a future behind when a service is stopped in the middle of connecting.
    assert yard.expects_faults or not [each for each in faults if "unexpected connection_lost()" not in each]


@pytest.fixture
async def bare_yard(database_url, tmp_path, monkeypatch, caplog):
    """A database and a NATS server of the test's own, with no service running."""
    async with own_yard(database_url, tmp_path, monkeypatch, caplog) as yard:
        yield yard


@pytest.fixture
async def yard(bare_yard, reused_database):
    """With the settings-service, a scheduler and the API, and the app `shop` declared."""
    bare_yard.keep_connections_in(reused_database)
    await bare_yard.start_services()
    return bare_yard


@pytest.fixture
async def office(yard):
    """The scheduler's mail server, which has yet to open."""
    return await with_mail_server(yard)


async def with_mail_server(yard):
    office = PostOffice()
    yard.callback(office.close)
    variables = {"JOBYARD_SMTP_URL": f"smtp://127.0.0.1:{office.port}", "JOBYARD_MAIL_FROM": "jobs@yard.test"}
    await yard.scheduler.stop()
    yard.scheduler = await yard._start(
        Scheduler(yard.database_url, yard.nats.url, yard.lease, mail_settings(variables))
    )
    return office


@pytest.fixture(scope="session")
def provider(tmp_path_factory):
    """Of single sign-on."""
    with running_provider(tmp_path_factory.mktemp("provider")) as provider:
        yield provider
