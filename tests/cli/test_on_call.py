"""From an alert to the fix, with the commands."""

from tests.cli.test_jobs_and_queues import attempt, data, run, table
from tests.support import shop


async def test_an_error_is_found_its_jobs_are_corrected_and_retried_and_the_figures_show_it(yard):
    server, big = await yard.puppet(), 2**70 + 1
    jobs = [await shop.add.options(tenant=tenant).enqueue(big, 0) for tenant in ("acme", "acme", "\x1b[2J")]
    await server.finish(*await server.claim(), kind="fail", error="ZeroDivisionError: division by zero")
    await yard.count()
    [group] = await data("errors", "list", "--past", "7d")
    [row] = [row for row in await table("errors", "list") if group["id"] in row]
    assert row[1:5] == ["shop", "add", "ZeroDivisionError", "3"]
    shown = await run("errors", "show", group["id"])
    assert ("division by zero" in shown, "\x1b" in shown) == (True, False)

    assert "jobs retry" in await run("jobs", "edit", jobs[0].id, "--args", '{"b": 2}')
    await run("jobs", "edit", jobs[1].id, "--remove", "b")
    assert await yard.facts(jobs[:2], "args") == [{"a": big, "b": 2}, {"a": big}]
    assert '"a" is required' in str(await attempt("jobs", "edit", jobs[1].id, "--remove", "a"))
    assert await run("errors", "retry", group["id"], "--dry-run") == "3 jobs would be retried.\n"
    assert await run("errors", "retry", group["id"], "--tenant", "acme") == "2 jobs retried.\n"
    assert (
        await run("jobs", "count", "--error-group", group["id"], "--state", "failed", "--after", "1h")
        == "1\n"
    )
    await shop.add.options(delay="1h").enqueue(1)
    assert await run("jobs", "start", "--app", "shop") == "1 job made due now.\n"
    assert len(await server.drain()) == 3
    assert "3 completed, 3 failed (2 of them since retried" in await run("overview", "--app", "shop")

    await yard.count()
    [row] = [row for row in await table("figures", "types", "--search", "add") if "add" in row]
    assert " 3 3 0 50% " in " ".join(row)
    assert [each["failed"] for each in await data("figures", "tenants")] == [1, 2]
    assert ["Failure", "rate", "50%"] in await table("figures", "show", "--tenant", "acme", "--past", "30d")
