"""A tenant's terms and pause, in a browser."""

import pytest
from playwright.async_api import expect

from tests.support import shop

pytestmark = pytest.mark.asyncio(loop_scope="session")

TENANT = "<b>A & Co</b>"


async def test_an_admin_changes_a_tenants_terms_and_an_operator_only_pauses_it(yard, browser, window):
    job = await shop.echo.options(tenant=TENANT).enqueue()
    path, row = "/tenant?name=%3Cb%3EA+%26+Co%3C/b%3E", "#term-shop-shop-tenant_max_waiting"
    await window.open(path)
    await window.press("Change", within=row)
    await window.confirm(tenant_max_waiting="7")
    await window.shows(f"{row} .tag", "7")
    assert (await yard.get("/apps/shop/overrides"))["tenants"] == {
        TENANT: {"settings": {"tenant_max_waiting": 7}}
    }

    operator, _ = await browser.as_role("operator")
    await operator.open(path)
    await expect(operator.button("Change")).to_have_count(0)
    await operator.press("Pause the tenant")
    await operator.confirm(note="unpaid")
    await operator.shows("main", "paused this tenant in shop", "unpaid")
    await operator.open(f"/jobs/{job.id}")
    await operator.press("Resume the tenant", within="#why")
    await yard.wait(job, "waiting", reason="no_server")


async def test_a_tenant_shows_in_the_overviews_rows_and_has_its_own_page_of_a_type(yard, window):
    job = await shop.echo.options(tenant=TENANT).enqueue()
    await window.open("/")
    await window.shows(f"#waiting-{job.id}", f"tenant {TENANT}")
    await window.open("/tenant?name=%3Cb%3EA+%26+Co%3C/b%3E")
    await window.page.click("#types a.name")
    await window.shows("#head", "echo", f"Only for the tenant {TENANT}")
