"""Operating flows with the commands."""

from jobyard.durations import Duration
from tests.cli.test_jobs_and_queues import attempt, data, run, table
from tests.support.staged_flows import stage_on


async def test_a_flow_is_listed_signaled_woken_and_rerun(yard):
    stage = await stage_on(yard)
    undone, _ = await stage.badly_undone()
    assert [job["id"] for job in await data("jobs", "list", "--undo-failed")] == [undone]
    assert await run("jobs", "count", "--parent", undone) == "2\n"
    assert "the bank is down" in await run("jobs", "steps", undone)
    assert "cannot" in str(await attempt("jobs", "retry-children", undone))

    job_id = await stage.wait_for(await stage.begin())
    assert 'the signal "approval"' in await run("jobs", "explain", job_id)
    assert "Times out never" in " ".join((await run("jobs", "explain", job_id)).split())
    assert f"jobyard jobs steps {job_id}" in await run("jobs", "show", job_id)
    assert "--value: the JSON is broken" in str(
        await attempt("jobs", "signal", job_id, "approval", "--value", "ann")
    )
    assert "give an object" in str(await attempt("jobs", "signal", job_id, "approval"))
    other = await attempt("jobs", "signal", job_id, "\x1b[2J note", "--value", str(2**70 + 3))
    assert (other.exit_code, "still waits for a signal" in other.stderr) == (0, True)
    shown = await run("jobs", "steps", job_id)
    assert (str(2**70 + 1) in shown, str(2**70 + 3) in shown, "\x1b" in shown) == (True, True, False)
    assert ["approval", "wait_for", "waiting"] in [row[:3] for row in await table("jobs", "steps", job_id)]
    assert (await data("jobs", "signal", job_id, "approval", "--value", '{"by": "ann"}'))[
        "reason"
    ] == "no_slot"
    assert (await data("jobs", "steps", job_id))["signals"][1]["value"] == {"by": "ann"}

    await stage.server.run()
    assert "goes with job ids" in (await attempt("jobs", "retry", "--all", "--from-step", "charge")).stderr
    await run("jobs", "retry", job_id, "--from-step", "charge")
    assert (await data("jobs", "steps", job_id))["steps"] == []


async def test_a_wait_shows_its_timeout_though_no_call_follows(yard):
    stage = await stage_on(yard)
    for timeout, kind, state in [
        ("1h", "fail", "interrupted"),
        ("0", "fail", "failed"),
        ("0", "completed", "failed"),
    ]:
        lease = await stage.begin()
        await stage.call(lease, "wait_for", "go", signals=["go"], delay=Duration.parse(timeout))
        await stage.server.finish(lease, kind=kind)
        wait = (await data("jobs", "steps", lease.job_id))["steps"][-1]
        assert (wait["state"], wait["error_type"]) == (state, "TimeoutError" if state == "failed" else None)
