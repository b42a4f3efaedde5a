"""A worker's tests share one browser. It belongs to one event loop, so they and their yards run in that."""

import pytest_asyncio

from jobyard_overview.dashboard import live
from tests.browser.window import launched, on_dashboard
from tests.conftest import own_database, own_yard


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser_process():
    async with launched() as process:
        yield process


@pytest_asyncio.fixture(loop_scope="session")
async def yard(postgres, tmp_path, monkeypatch, caplog):
    async with own_database(postgres) as url, own_yard(url, tmp_path, monkeypatch, caplog) as yard:
        await yard.start_services()
        yield yard


@pytest_asyncio.fixture(loop_scope="session")
async def browser(browser_process, yard, monkeypatch):
    # Or a test would spend most of its time waiting for updates, and the more so on a busy machine.
    monkeypatch.setattr(live, "_SHORTEST_GAP_SECONDS", 0.3)
    monkeypatch.setattr(live, "_SHARE_OF_A_CORE", 1)
    async with on_dashboard(yard, browser_process) as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="session")
async def window(browser):
    """Signed in as the first admin."""
    return await browser.signed_in()
