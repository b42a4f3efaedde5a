import asyncio
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from jobyard import App
from jobyard.errors import JobyardError
from jobyard.messages.leases import LogLine, Report
from jobyard_cli.main import jobyard
from tests.support import shop


async def attempt(*arguments, typed=None):
    """In a thread, which spares each command the start of a process."""
    runner = CliRunner()
    # What click does by itself from 8.2.
    runner.mix_stderr = False
    return await asyncio.to_thread(runner.invoke, jobyard, list(map(str, arguments)), input=typed)


async def run(*arguments, typed=None):
    result = await attempt(*arguments, typed=typed)
    assert result.exit_code == 0, (result.output, result.exception)
    return result.stdout


async def data(*arguments):
    return json.loads(await run(*arguments, "--json"))


async def table(*arguments):
    return [line.split() for line in (await run(*arguments)).splitlines()]


@pytest.fixture
async def post(yard):
    app = App("bank")
    ledger, crm = app.queue("ledger", block_on_failure=True), app.limit("crm", rate="100/1m")
    job_type = app.job(name="post", queue=ledger, limit=crm)(shop.echo.handler)
    await yard.register(app)
    job_type.server = await yard.puppet(app)
    return job_type


async def test_jobs_are_listed_by_filter_and_their_text_stays_text(yard):
    hostile = "[red]a\x1b[2J&b=+%41"
    first = await shop.echo.options(tenant=hostile, labels={"a": "1", "b": "2"}).enqueue(hostile)
    second = await shop.add.options(labels={"a": "1"}).enqueue(1)

    async def ids(*filters):
        return [job["id"] for job in await data("jobs", "list", *filters)]

    assert await ids("--state", "waiting,failed", "--since", "1h", "--system") == [second.id, first.id]
    assert await ids("--tenant", hostile) == await ids("--label", "a=1", "--label", "b") == [first.id]
    assert await ids("--limit", 1) == [second.id]
    assert await ids("--until", "2020-01-31") == await ids("--blocking") == []
    for output in (await run("jobs", "list"), await run("jobs", "show", first.id)):
        assert r"[red]a\x1b[2J" in output


async def test_a_job_shows_its_attempts_and_its_log(yard):
    job = await shop.echo.options(attempts=1).enqueue()
    server = await yard.puppet()
    lease = await server.take()
    line = LogLine(offset=0, at=datetime.now(UTC), level="INFO", logger="shop", message="one\n\x1btwo")
    await server.offer(reports=[Report(lease.job_id, lease.token, lines=[line])])
    await server.finish(lease, kind="fail", error="card declined")
    await yard.wait(job, "failed")
    assert "card declined" in await run("jobs", "show", job.id)
    assert (await run("jobs", "log", job.id)).endswith("#1 INFO shop: one\n    \\x1btwo\n")


async def test_one_refusal_does_not_keep_an_action_from_the_other_jobs(yard):
    a, b, c = [(await shop.echo.enqueue()).id for _ in range(3)]
    assert (await data("jobs", "priority", a, "high"))["priority"] == 25
    assert (await data("jobs", "pause", a))[0]["reason"] == "paused"
    assert (await data("jobs", "resume", a))[0]["reason"] != "paused"
    assert (await data("jobs", "cancel", a, "--note", "twice"))[0]["cancel"]["note"] == "twice"
    result = await attempt("jobs", "skip", a, b)
    assert isinstance(result.exception, JobyardError)
    assert f"job {a} is canceled" in str(result.exception)
    await run("jobs", "delete", c)
    assert [(await yard.job(each))["state"] for each in (a, b, c)] == ["canceled", "skipped", "canceled"]


async def test_a_bulk_action_needs_a_filter_and_can_be_counted_first(yard):
    for tenant in ("acme", "acme", "other"):
        await shop.echo.options(tenant=tenant).enqueue()
    for careless in ([], ["--system"], ["--app", "shop", "--tenant", ""], ["1", "--dry-run"]):
        assert (await attempt("jobs", "cancel", *careless)).exit_code == 2
    assert await run("jobs", "cancel", "--tenant", "acme", "--dry-run") == "2 jobs would be canceled.\n"
    assert await run("jobs", "cancel", "--tenant", "acme", "--since", "1h") == "2 jobs canceled.\n"
    assert await data("jobs", "retry", "--state", "canceled") == {"count": 2}
    assert await run("jobs", "delete", "--all") == "3 jobs deleted.\n"


async def test_retrying_a_job_whose_outcome_is_unknown_asks_first(yard, post):
    jobs = [await post.options(key=key).enqueue() for key in "ab"]
    assert len(await post.server.claim()) == 2
    await post.server.crash()
    for job in jobs:
        await yard.wait(job, "waiting", reason="unknown")
    for selection in ([jobs[0].id], ["--reason", "unknown"]):
        result = await attempt("jobs", "retry", *selection, typed="n\n")
        assert (result.exit_code, "effects may repeat" in result.stderr) == (1, True)
    assert "add --reason unknown" in (await attempt("jobs", "retry", "--queue", "ledger")).stderr
    assert len(await data("queues", "lanes", "bank", "ledger", "--status", "unknown")) == 2
    await run("jobs", "retry", jobs[0].id, typed="y\n")
    assert await run("jobs", "retry", "--reason", "unknown", "--yes") == "1 job retried.\n"
    assert await data("jobs", "list", "--reason", "unknown") == []


async def test_a_job_that_the_token_may_not_act_on_keeps_the_action_from_no_other(yard, monkeypatch):
    in_shared_lane = await shop.echo.options(tenant="acme", queue="mail").enqueue()
    other = await shop.echo.options(tenant="acme").enqueue()
    assert (await run("overview")).count(" acme ") == 2
    token = await run("tokens", "create", "acme", "--role", "operator", "--tenant", "acme")
    monkeypatch.setenv("JOBYARD_TOKEN", token)
    result = await attempt("jobs", "pause", in_shared_lane.id, other.id, "--json")
    assert f"may not pause job {in_shared_lane.id} in queue mail" in str(result.exception)
    assert [(job["id"], job["reason"]) for job in json.loads(result.stdout)] == [(other.id, "paused")]


async def test_a_url_that_is_too_long_is_named_as_the_cause(yard):
    for command in (("jobs", "list", "--tenant"), ("jobs", "show"), ("events", "--tenant")):
        for length in (8_050, 8_150, 9_000):
            refusal = str((await attempt(*command, "x" * length)).exception)
            assert "answered 400" not in refusal
            assert ("past the limit of 8,100" in refusal) == (length > 8_100), refusal


async def test_the_audit_log_can_be_narrowed_to_sign_ins(yard):
    await yard.sql(
        "INSERT INTO jobyard.audit (by, action, kind, name)"
        " VALUES ('http:sso:ann', 'sign_in', 'person', 'sso:ann')"
    )
    assert [record["name"] for record in await data("audit", "--kind", "person")] == ["sso:ann"]


async def test_a_paused_type_is_no_part_of_the_backlog(yard):
    await shop.echo.enqueue()
    await yard.puppet()
    assert ["State", "paused"] in await table("jobs", "pause-type", "shop", "echo", "--for", "1h")
    assert (await data("jobs", "backlog", "shop"))["ready_slots"] == 0
    await run("jobs", "resume-type", "shop", "echo")
    assert ["Ready", "slots", "1"] in await table("jobs", "backlog", "shop", "--type", "echo")
    rows = await table("jobs", "forecast", "shop", "--more-slots", 7)
    assert ["Jobs", "1"] in rows and "Gone in about 1 s, if no more come" in map(" ".join, rows)


async def test_a_queue_is_made_tuned_paused_and_deleted(yard):
    await run("queues", "create", "shop", "faxes", "block-on-failure=yes")
    await run("queues", "set", "shop", "faxes", "block_on_timeout=no")
    await run("queues", "rate", "shop", "faxes", 60)
    assert ["Note", "audit"] in await table("queues", "pause", "shop", "faxes", "--note", "audit")
    assert ["shop", "faxes", "paused", "true", "false", "60", "false"] in await table("queues", "list")
    assert (await data("queues", "resume", "shop", "faxes"))["paused"] is False
    assert await data("queues", "delete", "shop", "faxes") == {"deleted": "faxes"}
    assert "faxes" not in [queue["name"] for queue in await data("queues", "list", "shop")]


async def test_a_tenants_lane_is_listed_and_tuned_by_its_tenant_and_key(yard):
    await run("queues", "set", "shop", "ledger", "per_tenant=true")
    acme, globex = [await shop.post.options(tenant=each).enqueue(9) for each in ("acme", "globex")]
    await run("queues", "rate", "shop", "ledger", 0, "--tenant", "acme", "--key", 9)
    assert (await attempt("queues", "rate", "shop", "ledger", 0, "--tenant", "acme")).exit_code == 1
    assert ["acme", "9", "waiting", "1", str(acme.id), "0"] in await table(
        "queues", "lanes", "shop", "ledger"
    )
    line = await data("queues", "line", "shop", "ledger", "--tenant", "globex", "--key", 9)
    assert [job["id"] for job in line] == await (await yard.puppet()).claim_ids() == [globex.id]


async def test_a_lane_and_a_shared_limit_get_rates_of_their_own(yard, post):
    key = "a.b/*>&+🙂"
    first = await post.options(key=key).enqueue()
    await post.options(key=key).enqueue()
    await run("queues", "rate", "bank", "ledger", 0, "--key", key)
    assert [key, "waiting", "2", str(first.id), "0"] in await table("queues", "show", "bank", "ledger")
    assert (await data("queues", "rate", "bank", "ledger", "default", "--key", key))["rate_limit"] is None
    await run("limits", "set", "bank", "crm", "rate=5/1s", "per_tenant=yes")
    assert ["bank", "crm", "5/1s", "true"] in await table("limits", "list", "bank")
