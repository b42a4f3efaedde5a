import pytest
from playwright.async_api import expect

from jobyard_overview import calls, outages
from jobyard_overview.service import OverviewApi
from tests.support import shop
from tests.support.proxy import Proxy

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_page_says_which_service_is_down_and_recovers_by_itself(yard, postgres, browser, monkeypatch):
    browser.expected_failures |= {"503", "net::"}
    monkeypatch.setattr(outages, "SILENT_SECONDS", 2)
    links = [(yard.database_url, postgres.access.port), (yard.nats.url, yard.nats.access.port)]
    database, nats = proxies = [
        await yard.enter_async_context(Proxy(lambda port=port: [port])) for _, port in links
    ]
    urls = [
        url.replace(f":{port}", f":{proxy.port}") for (url, port), proxy in zip(links, proxies, strict=True)
    ]
    await yard.api.stop()
    await yard._start(OverviewApi(*urls, None, "127.0.0.1", yard.port))
    window, job = await browser.signed_in(), await shop.echo.options(delay="1h").enqueue()
    await (await yard.puppet()).offer()
    await window.open("/")
    await window.shows("#servers", "Active")
    await window.shows("#waiting", "in 60 min")
    monkeypatch.setattr(calls, "_PATIENCE_SECONDS", 0.3)

    with nats.refusing():
        await window.shows("#connection", "NATS cannot be reached")
        await expect(window("#live")).to_have_text("Outage")
        for part in ("#servers", "#waiting"):
            await window.shows(part, "Not known")
        await window.open(f"/jobs/{job.id}")
        await window.shows("#why", "For now, NATS cannot be reached", "Not known")
        await window.press("Pause")
        await window.told("nothing was done")

    await yard.scheduler.stop()
    await yard.settings.stop()
    await window.shows("#connection", "No scheduler is answering")
    await window.press("Delete")
    await window.confirm()
    await window.shows("dialog .form-error", "may still happen")
    await yard.start_scheduler()
    await window.shows("#connection", "No settings-service is answering")
    await yard.start_settings()

    with database.refusing():
        await window.open("/jobs", 503)
        await window.shows(".trouble", "PostgreSQL cannot be reached")
        assert "Error(" not in await window.page.content()
    await window.shows(f"#job-{job.id}", "Scheduled")
    await expect(window("#live")).to_have_text("Live")
    await expect(window("#connection")).to_be_hidden()
