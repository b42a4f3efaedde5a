import pytest

from tests.browser.window import chromium


@pytest.fixture
async def browser(yard):
    async with chromium(yard) as browser:
        yield browser


@pytest.fixture
async def window(browser):
    """Signed in as the first admin."""
    return await browser.signed_in()
