import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from jobyard import App, Invalid, subscribe
from jobyard.testing import Enqueued, TestContext, recording
from tests.support import shop


async def test_a_handler_is_called_with_a_test_context(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_FOLDER", str(tmp_path))
    (tmp_path / "work.released").touch()
    ctx = TestContext(tenant="acme", state={"pool": 1})
    assert await shop.hold(ctx, "work") == "work"
    assert ctx.reports == [(0.5, "holding")]
    assert (await shop.describe(ctx)).items() >= {"tenant": "acme", "state": {"pool": 1}}.items()


async def test_what_code_enqueues_is_checked_and_recorded():
    with recording(shop.app) as jobs:
        await shop.add.options(delay="1h").enqueue(a=1)
        shop.spawn_plain(TestContext())
        with pytest.raises(Invalid):
            await shop.add.enqueue(a="1")
    assert jobs == [Enqueued("add", {"a": 1}, {"delay": timedelta(hours=1)}), Enqueued("echo", {}, {})]


async def test_a_recorded_job_is_never_taken_for_the_real_one_with_its_id(yard):
    real = await shop.echo.enqueue()
    with recording(shop.app):
        recorded = await shop.echo.enqueue()
    assert recorded.id == real.id
    for act in (recorded.cancel, recorded.retry, recorded.result):
        with pytest.raises(Invalid, match="only recorded"):
            await act()
    assert (await yard.job(real))["state"] == "waiting"


async def test_nothing_within_a_recording_reaches_a_service_from_any_thread_or_task(yard):
    real, ended, connection = await shop.echo.enqueue(), await shop.echo.enqueue(), await yard.connect()
    await ended.cancel()
    office = App("office")
    report = office.job(name="report")(shop.add.handler)
    await yard.register(office)
    with recording(shop.app) as jobs, ThreadPoolExecutor(1) as thread:
        for refused in (
            shop.echo.job(real.id).cancel_sync,
            shop.echo.job(ended.id).retry_sync,
            shop.echo.job(ended.id).result_sync,
            real.cancel_sync,
            lambda: shop.app.cancel_jobs_sync(type="echo"),
            lambda: App("shop").cancel_jobs_sync(type="echo"),
            lambda: report.enqueue_sync(1),
            lambda: shop.app.enqueue_many_sync([report.prepare(1)]),
        ):
            with pytest.raises(Invalid, match="within `recording`"):
                await asyncio.wrap_future(thread.submit(refused))
        with pytest.raises(Invalid, match="within `recording`"):
            await anext(subscribe("audit"))
        first = await shop.add.options(conn=connection).enqueue(1)
        await office.enqueue_many([shop.add.options(depends_on=[first]).prepare(2)])
        with recording(office) as reports:
            await report.enqueue(1)
        late = asyncio.gather(shop.add.enqueue(3), real.cancel(), return_exceptions=True)
    assert isinstance((await late)[1], Invalid)
    with pytest.raises(Invalid, match="only recorded"):
        await shop.echo.options(depends_on=[first]).enqueue()
    assert ([job.args["a"] for job in jobs], len(reports)) == ([1, 2, 3], 1)
    assert [job["state"] for job in (await yard.get("/jobs"))["items"]] == ["canceled", "waiting"]
    await real.cancel()


def test_the_fixture_runs_a_users_app_on_real_services(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\njobyard_app = jobs:app\npythonpath = .")
    (tmp_path / "jobs.py").write_text(
        "import jobyard\napp = jobyard.App('sums')\n@app.job\ndef double(ctx, n: int) -> int: return 2 * n"
    )
    (tmp_path / "test_jobs.py").write_text(
        "from jobs import double\n"
        "def test_it(jobyard_services): assert double.enqueue_sync(n=21).result_sync(30) == 42"
    )
    command = [sys.executable, "-m", "pytest", "-pno:schemathesis", "-pno:hypothesispytest"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in run.stdout, run.stdout


def test_an_app_that_the_fixture_does_not_know_leads_to_its_setting(tmp_path):
    (tmp_path / "test_jobs.py").write_text(
        "import jobyard, pytest\n"
        "@pytest.fixture\ndef jobyard_services(): ...\n"
        "def test_it(jobyard_services): raise jobyard.Invalid('unknown app \"sums\": there are none')"
    )
    command = [sys.executable, "-m", "pytest", "-pno:schemathesis", "-pno:hypothesispytest"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "jobyard_app = MODULE:APP" in run.stdout, run.stdout


def test_a_test_context_has_the_arguments_and_labels_that_it_is_given():
    ctx = TestContext(args={"order_id": 7}, labels={"shop": "berlin"})
    assert (ctx.args, ctx.labels) == ({"order_id": 7}, {"shop": "berlin"})
    assert (TestContext().args, TestContext().labels) == ({}, {})
