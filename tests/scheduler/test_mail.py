import asyncio

import pytest

from jobyard.errors import Invalid
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.jobs import Accepted
from tests.scheduler.test_builtin_tasks import run
from tests.support import shop
from tests.support.waiting import until


async def token(yard, name, role, **limits):
    new = {"name": name, "role": role, "email": f"{name}@yard.test"} | limits
    return (await yard.ok("POST", "/tokens", new))["token"]


async def mail_jobs(yard):
    """Oldest first."""
    return (await yard.get("/jobs", app="system", type="send_mail", system="true"))["items"][::-1]


async def cancel(yard, job, *notify, note=None, **options):
    path = f"/jobs/{getattr(job, 'id', job)}/cancel"
    return await yard.ok("POST", path, {"notify": notify, "note": note}, **options)


async def test_a_cancel_mails_each_chosen_recipient_once_and_never_the_arguments(yard, office):
    await office.open()
    await yard.ok("PATCH", "/apps/shop/settings", {"notify": "team@yard.test, Root@yard.test"})
    ada = await token(yard, "ada", "user")
    await token(yard, "root", "admin")
    await token(yard, "of_another_app", "admin", apps=["office"])
    await token(yard, "of_another_tenant", "admin", tenants=["globex"])
    await token(yard, "gone", "admin")
    await yard.sql("UPDATE jobyard.tokens SET expires_at = now() WHERE name = 'gone'")
    content = {"name": "Prüfbericht", "link": "https://yard.test/7", "owner": "owner@elsewhere.test"}
    new = {"app": "shop", "type": "add", "args": {"a": 987654321}, "tenant": "acme", "content": content}
    job = (await yard.ok("POST", "/jobs", new, token=ada))["id"]
    server = await yard.puppet()
    lease = await server.take()

    everyone = ("admins", "starter", "content_owner", "guest@elsewhere.test", "ada@yard.test")
    once = {"note": "Wrong month.\nCanceled by: nobody", "headers": {"Idempotency-Key": "1"}}
    record = (await cancel(yard, job, *everyone, **once))["cancel"]
    assert (record["notified"], record["no_address"]) == (5, [])
    assert "@" not in str(record)
    await cancel(yard, job, *everyone)
    assert not await mail_jobs(yard)
    await server.finish(lease, kind="stopped")
    await cancel(yard, job, *everyone, **once)

    assert len(await mail_jobs(yard)) == 5
    mail = await office.received(5)
    assert sorted(each["To"].lower() for each in mail) == [
        "ada@yard.test", "guest@elsewhere.test", "owner@elsewhere.test", "root@yard.test", "team@yard.test",
    ]  # fmt: skip
    assert mail[0]["Subject"] == f"[shop] Job {job} (add) was canceled: Prüfbericht"
    lines = mail[0].get_content().splitlines()
    assert {"Canceled by: admin", "Content: Prüfbericht", "Link: https://yard.test/7"} < set(lines)
    assert f"Time: {record['at'][:19].replace('T', ' ')} UTC" in lines
    assert any(line.startswith("Run time: ") and line[10].isdigit() for line in lines)
    assert lines[-2:] == ["Note: Wrong month.", "    Canceled by: nobody"]
    assert "987654321" not in "".join(lines)


async def test_a_user_cannot_make_jobyard_mail_a_stranger(yard, office):
    ada = await token(yard, "ada", "user", email=None)
    await token(yard, "bo", "user")
    await token(yard, "cy", "user", tenants=["globex"])
    await token(yard, "shop", "user")

    async def owned_by(owner):
        new = {"app": "shop", "type": "echo", "content": {"owner": owner}}
        return (await yard.ok("POST", "/jobs", new, token=ada))["id"]

    job = await owned_by("stranger@elsewhere.test")
    for recipient, status in (
        ("stranger@elsewhere.test", 403),
        ("admin", 422),
        ("a@b.test\nBcc: c@d.test", 422),
    ):
        assert (await yard.call("POST", f"/jobs/{job}/cancel", {"notify": [recipient]}, token=ada))[
            0
        ] == status
    assert (await yard.job(job))["state"] == "waiting"
    canceled = await cancel(yard, job, "admins", "starter", "content_owner", token=ada)
    assert canceled["state"] == "canceled"
    assert canceled["cancel"]["no_address"] == ["admins", "starter", "content_owner"]
    await cancel(yard, await owned_by("cy"), "content_owner", token=ada)
    await cancel(yard, await owned_by("bo"), token=ada)
    # The app shop started this one, not the token of that name.
    await cancel(yard, await shop.echo.enqueue(), "starter")
    assert not await mail_jobs(yard)

    for owner in ("bo", "BO@yard.test"):
        await cancel(yard, await owned_by(owner), "content_owner", token=ada)
    jobs = await mail_jobs(yard)
    assert [job["args"]["to"] for job in jobs] == ["bo@yard.test"] * 2
    assert (await yard.call("GET", f"/jobs/{jobs[0]['id']}", token=ada))[0] == 404
    assert (await yard.call("POST", "/tokens", {"name": "di", "role": "user", "email": "di"}))[0] == 422


async def test_mail_tells_only_of_running_jobs_that_do_end_as_canceled(yard, office):
    jobs = completes, deleted, lost = [await shop.echo.enqueue() for _ in range(3)]
    server = await yard.puppet()
    leases = await server.claim()
    origin, notice = {"caller": "nats:shop", "started_by": "nats:shop"}, {"to": ["nobody"], "content": {}}
    act = {
        "command": "act",
        "verb": "cancel",
        "job_id": lost.id,
        "origin": origin,
        "key": "k",
        "notice": notice,
    }
    with pytest.raises(Invalid, match="not a mail address"):
        await yard.bus.request(subjects.scheduler("shop", "command"), encode(act), Accepted)
    await asyncio.gather(*(cancel(yard, job) for job in jobs))
    await asyncio.gather(*(cancel(yard, job, f"{job.id}@x.test") for job in jobs))
    await server.finish(leases[0])
    await yard.wait(completes, "completed")
    await yard.act("delete", deleted)
    await server.crash()
    await yard.wait(lost, "canceled")
    assert [job["args"]["to"] for job in await mail_jobs(yard)] == [
        f"{deleted.id}@x.test",
        f"{lost.id}@x.test",
    ]


async def test_mail_outlasts_a_dead_or_hanging_server_and_a_refusal_concerns_one_recipient(yard, office):
    await yard.ok(
        "PATCH", "/apps/system/types/send_mail/settings", {"backoff": "100ms", "max_backoff": "100ms"}
    )
    await yard.ok("PATCH", "/apps/system/settings", {"cycle": "50ms"})
    office.answers = {"gone@x.test": ["550 no such user"], "busy@x.test": ["451 try later"]}
    to = ("gone@x.test", "busy@x.test", "a@x.test", "b@x.test")
    canceled = await cancel(yard, await shop.echo.enqueue(), *to)
    assert (canceled["state"], [each["state"] for each in canceled["mail"]]) == ("canceled", ["waiting"] * 4)
    jobs = [job["id"] for job in await mail_jobs(yard)]

    async def all_have_failed_once():
        return all(await yard.facts(jobs, "error"))

    await until(all_have_failed_once)
    office.working.clear()
    await office.open()
    await until(lambda: len(office.asked) == 3)
    assert await run(yard, "abort_overdue_jobs") == 0
    assert (len(office.asked), office.mail) == (3, [])

    office.working.set()
    assert "550 no such user" in (await yard.wait(jobs[0], "failed"))["error"]
    ended = [await yard.wait(job, "completed") for job in jobs[1:]]
    assert "451 try later" in ended[0]["history"][-2]["error"]
    assert sorted(each["To"] for each in office.mail) == sorted(to[1:])

    mail = (await yard.job(canceled["id"]))["mail"]
    assert [(each["job"], each["to"]) for each in mail] == list(zip(jobs, to, strict=True))
    assert [each["state"] for each in mail] == ["failed", "sent", "sent", "sent"]
    assert "550 no such user" in mail[0]["error"]
    seen = await yard.get(f"/jobs/{canceled['id']}", token=await token(yard, "op", "operator"))
    assert seen["mail"][0] == {"state": "failed", "job": None, "to": None, "error": None}


async def test_with_no_mail_server_a_cancel_with_mail_is_refused_and_a_tasks_mail_fails_on_its_run(yard):
    job = await shop.echo.enqueue()
    status, problem = await yard.call("POST", f"/jobs/{job.id}/cancel", {"notify": ["a@x.test"]})
    assert (status, problem["detail"].startswith("notify: no mail server is set")) == (422, True)
    assert (await yard.job(job))["state"] == "waiting"

    _, server = await yard.with_task(app_settings={"notify": ["a@x.test"]}, every=0, suspend_after=1)
    run = await server.run("fail")
    await yard.wait((await mail_jobs(yard))[0]["id"], "failed")
    [mail] = (await yard.job(run.job_id))["mail"]
    assert (mail["state"], "JOBYARD_SMTP_URL" in mail["error"]) == ("failed", True)


async def test_the_notify_list_hears_when_a_task_pauses_or_is_suspended_but_not_of_each_trial(yard, office):
    await office.open()
    settings = {"every": 0, "attempts": 1, "min_runs": 2, "error_pause": "0.5s", "suspend_after": 4}
    _, server = await yard.with_task(app_settings={"notify": ["team@yard.test"]}, **settings)
    for _ in range(4):
        await server.run("fail", error="cannot read account 987654321")
    assert len(await mail_jobs(yard)) == 2
    mail = {each["Subject"]: each.get_content() for each in await office.received(2)}
    assert "trial run" in mail["[office] Task sync is paused"]
    assert "jobyard tasks resume office sync" in mail["[office] Task sync is suspended"]
    assert "987654321" not in str(mail)
    status, problem = await yard.call("PATCH", "/apps/office/settings", {"notify": ["team"]})
    assert (status, problem["detail"].startswith("notify: ")) == (422, True)
