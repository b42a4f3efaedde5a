"""A worker's tests share one browser."""

import pytest

from jobyard_overview.dashboard import live
from tests.browser.window import launched, on_dashboard


@pytest.fixture(scope="session")
async def browser_process():
    async with launched() as process:
        yield process


@pytest.fixture
async def browser(browser_process, yard, monkeypatch):
    # Or a test would spend most of its time waiting for updates, and the more so on a busy machine.
    monkeypatch.setattr(live, "_SHORTEST_GAP_SECONDS", 0.3)
    monkeypatch.setattr(live, "_SHARE_OF_A_CORE", 1)
    async with on_dashboard(yard, browser_process) as browser:
        yield browser


@pytest.fixture
async def window(browser):
    """Signed in as the first admin."""
    return await browser.signed_in()
