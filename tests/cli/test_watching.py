import json
import signal
from datetime import datetime

from jobyard.errors import Invalid
from tests.cli.test_jobs_and_queues import attempt, data, run, table
from tests.support import shop
from tests.support.waiting import until


async def test_a_waiting_job_is_explained_and_has_an_expected_start(yard):
    job = await shop.echo.options(delay="40d").enqueue()
    dependent = await shop.echo.options(depends_on=[job]).enqueue()
    await yard.puppet()
    start = datetime.fromisoformat((await yard.job(job))["run_at"]).astimezone()
    shown = f"{start:%Y-%m-%d %H:%M:%S}".split()
    assert ["Expected", "start", *shown] in await table("jobs", "explain", job.id)
    [row] = [row for row in await table("overview") if row[-3:] == ["scheduled", *shown]]
    # It was not created then.
    assert row.count(shown[0]) == 1
    rows = await table("jobs", "explain", dependent.id)
    assert (["Reason", "dependency"] in rows, ["Blocked", "by", str(job.id)] in rows) == (True, True)
    await run("jobs", "cancel", job.id)
    assert (await run("jobs", "explain", job.id)).startswith("Canceled by admin")


async def test_activity_counts_the_jobs_that_ended(yard):
    await shop.app.enqueue_many(shop.echo.prepare() for _ in range(3))
    server = await yard.puppet()
    await server.finish(*await server.claim())
    [busiest] = [row for row in await table("activity", "--app", "shop") if "#" * 24 in row]
    assert " 3 0 0 " in " ".join(busiest)
    assert sum(each["completed"] for each in (await data("activity", "--hours", 1))["periods"]) == 3


async def test_events_are_followed_by_filter_and_across_an_outage_with_none_lost_or_doubled(yard):
    tenant = "a\x1b[2J\n\ndata: x\x9b"
    filters = (
        "--app",
        "shop",
        "--type",
        "echo",
        "--tenant",
        tenant,
        "--event",
        "queued",
        "--event",
        "skipped",
    )
    for_programs, for_people = followers = [
        yard.process("events", *filters, *form, probed=False) for form in (["--json"], [])
    ]
    await until(lambda: all("Following" in each.output for each in followers))
    first = await shop.echo.options(tenant=tenant).enqueue()
    await until(lambda: "queued" in for_programs.output)
    await yard.api.stop()
    await until(lambda: all("Trying again" in each.output for each in followers))
    await first.cancel()
    await shop.echo.options(tenant="other").enqueue()
    await shop.add.options(tenant=tenant).enqueue(1)
    second = await shop.echo.options(tenant=tenant).enqueue()
    yard.api = await yard.start_api()
    await yard.act("skip", second)
    for follower in followers:
        await until(lambda follower=follower: "skipped" in follower.output)
        follower.signal(signal.SIGINT)
        assert await follower.exit_code() == 0
        assert follower.output.replace("\n", "").isprintable()

    expected = [(str(first.id), "queued"), (str(second.id), "queued"), (str(second.id), "skipped")]
    events = [json.loads(line) for line in for_programs.output.splitlines() if line.startswith("{")]
    assert [(each["subject"], each["type"].rpartition(".")[2]) for each in events] == expected
    assert events[0]["data"]["tenant"] == tenant
    lines = [line.split() for line in for_people.output.splitlines() if line[0].isdigit()]
    assert [tuple(line[4:6]) for line in lines] == expected
    assert isinstance((await attempt("events", "--event", "faild")).exception, Invalid)
