"""A headless browser on a yard's dashboard. An error in any console fails the test."""

import os
import re
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.yard import ADMIN_TOKEN

expect.set_options(timeout=30_000)

WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 390, "height": 800}

# The address bar's hidden pop-ups cost a second of CPU for each window. This list replaces Playwright's
# own, so it repeats what Playwright relies on, and what would reach for the network.
_FLAGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,PaintHolding,RenderDocument,"
    "AvoidCorsURLLoaderRestartOnRedirect,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,MediaRouter,"
    "OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,LensOverlay",
]


@asynccontextmanager
async def launched():
    """Chromium, or the Firefox that the variable FIREFOX names."""
    firefox = os.environ.get("FIREFOX")
    # The headless shell is Chromium without its windows, and takes far less CPU.
    names = [firefox] if firefox else ["chromium-headless-shell", "chromium"]
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"{names[-1]} is not on PATH"
    async with async_playwright() as playwright:
        if firefox:
            process = await playwright.firefox.launch(executable_path=path, channel="moz-firefox")
        else:
            process = await playwright.chromium.launch(executable_path=path, args=_FLAGS)
        yield process
        await process.close()


@asynccontextmanager
async def on_dashboard(yard, process):
    browser = Browser(yard, process)
    yield browser
    for context in process.contexts:
        await context.close()
    assert not browser.errors, browser.errors


class Browser:
    def __init__(self, yard, process):
        self.yard, self.url, self.errors, self._process = yard, f"http://127.0.0.1:{yard.port}", [], process
        self.expected_failures = set()
        """Chromium logs every request that fails. These statuses or network errors are meant to happen."""

    async def window(self, **options):
        usual = {"viewport": WIDE, "timezone_id": "Asia/Tokyo", "locale": "en-GB", "reduced_motion": "reduce"}
        context = await self._process.new_context(base_url=self.url, **usual | options)
        return await self.tab_in(context)

    async def tab_in(self, context):
        page = await context.new_page()
        page.on("console", self._note)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        return Window(page)

    async def signed_in(self, token=ADMIN_TOKEN, **options):
        """With no page open yet."""
        window = await self.window(**options)
        await window.page.request.get(f"/sign-in?token={token}", max_redirects=0)
        return window

    async def as_role(self, role, **limits):
        token = await self.yard.ok("POST", "/tokens", {"name": role, "role": role, **limits})
        window = await self.signed_in(token["token"])
        await window.open("/")
        return window, token["token"]

    def _note(self, message):
        failure = re.match(r"Failed to load resource: .*?(\d{3}|net::)", message.text)
        if message.type in ("error", "warning") and not (failure and failure[1] in self.expected_failures):
            self.errors.append(f"{message.text} at {message.location['url']}")


class Window:
    def __init__(self, page):
        self.page, self.dialog = page, page.get_by_role("dialog")

    def __call__(self, selector):
        return self.page.locator(selector)

    async def settle(self):
        """A page shows its controls before its scripts have run, and an action's effect before it ends."""
        await self.page.wait_for_load_state()
        await expect(self("[aria-busy]")).to_have_count(0)

    async def open(self, path, status=200):
        assert (await self.page.goto(path)).status == status, path

    async def shows(self, selector, *texts):
        for text in texts:
            await expect(self(selector)).to_contain_text(text)

    async def press(self, label, within="main"):
        await self.settle()
        await self.button(label, within).click()

    def button(self, label, within="main"):
        return self(within).get_by_role("button", name=label, exact=True)

    async def buttons(self, within="main"):
        return await self(f"{within} button.button").all_inner_texts()

    async def confirm(self, **fields):
        await expect(self.dialog).to_be_visible()
        await self.fill("dialog", **fields)
        await self("dialog [type=submit]").click()

    async def fill(self, within="main", **fields):
        await self.page.wait_for_load_state()
        for name, value in fields.items():
            field = self(f"{within} [name='{name}']").last
            is_choice = await field.evaluate("field => 'options' in field")
            await (field.select_option(value) if is_choice else field.fill(value))

    async def refused_at(self, name, *texts):
        await self.shows(f"[name='{name}'] + .field-error", *texts)

    async def told(self, text):
        await self.shows("#toasts", text)
