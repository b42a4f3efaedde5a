"""Pictures of the dashboard. They are no part of `make test`, and are made by naming this file:

pytest tests/browser/screenshots.py -k readme      # docs/images/overview.png
pytest tests/browser/screenshots.py -k every_page --basetemp DIR
"""

import re
from pathlib import Path

import pytest

from tests.browser.scene import Scene
from tests.browser.window import NARROW, WIDE
from tests.support.staged_flows import stage_on

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def aged_scene(yard):
    """Its jobs were made a moment ago. This spreads their times over a few minutes."""
    scene = await Scene(yard).build()
    await yard.sql(
        """UPDATE jobyard.live_jobs SET created_at = created_at - (30 - id) * interval '4 s',
            due_at = CASE WHEN due_at < now() THEN due_at - (30 - id) * interval '4 s' ELSE due_at END,
            started_at = started_at - (20 - id) * interval '5 s'"""
    )
    return scene


async def test_readme(yard, browser):
    await aged_scene(yard)
    window = await browser.signed_in(viewport={"width": 1360, "height": 1151}, timezone_id="Europe/Berlin")
    await window.open("/")
    await window.shows("#live", "Live")
    await window.page.screenshot(path=Path(__file__).parents[2] / "docs/images/overview.png")


@pytest.mark.timeout(900)
async def test_every_page(yard, browser, tmp_path):
    looks = {
        "wide": await browser.signed_in(viewport=WIDE),
        "narrow": await browser.signed_in(viewport=NARROW),
        "dark": await browser.signed_in(viewport=WIDE, color_scheme="dark"),
    }

    async def photograph(state, pages):
        for path in pages:
            for look, window in looks.items():
                await window.page.goto(path)
                name = re.sub(r"\W+", "-", f"{look} {state} {path}").strip("-")
                await window.page.screenshot(path=tmp_path / f"{name}.png", full_page=True)

    browser.expected_failures |= {"400", "404"}
    empty = [
        "/",
        "/jobs",
        "/tasks?app=shop",
        "/apps/shop/queues/mail",
        "/tokens",
        "/audit",
        "/errors",
        "/tenants",
    ]
    await photograph("empty", [*empty, "/sign-in", "/jobs/0", "/jobs?state=done"])
    await photograph("full", (await aged_scene(yard)).pages())
    stage = await stage_on(yard)
    flows = [await stage.sleep(await stage.begin()), await stage.wait_for(await stage.begin())]
    flows += [await stage.changed(), (await stage.badly_undone())[0], (parent := await stage.begin()).job_id]
    await stage.server.finish(*(await stage.run_all(parent, 5))[:2], kind="fail")
    await photograph("flow", [f"/jobs/{each}" for each in flows])
