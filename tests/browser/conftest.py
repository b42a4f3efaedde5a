import pytest

from tests.browser.window import launched


@pytest.fixture
async def browser(yard):
    async with launched(yard) as browser:
        yield browser


@pytest.fixture
async def window(browser):
    """Signed in as the first admin."""
    return await browser.signed_in()
