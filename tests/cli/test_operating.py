from jobyard import App
from jobyard.errors import NotFound
from tests.cli.test_jobs_and_queues import attempt, data, run, table
from tests.support import shop


async def test_settings_of_every_kind_are_listed_shown_overridden_and_restored(yard, tmp_path):
    app = App("bank", notify=["team@yard.test"])
    app.job(name="post", queue=app.queue("ledger"), limit=app.limit("crm", rate="9/1m"))(shop.echo.handler)
    app.task(name="close", cron="@yearly")(shop.echo.handler)
    await yard.register(app)
    for group, names, field, default, override in [
        ("apps", [], "notify", "team@yard.test", "ops@yard.test"),
        ("types", ["post"], "attempts", "1", "20"),
        ("tasks", ["close"], "priority", "50", "7"),
        ("queues", ["ledger"], "block_on_failure", "false", "true"),
        ("limits", ["crm"], "rate", "9/1m", "5/1s"),
    ]:
        assert ["bank", *names] in [row[: 1 + len(names)] for row in await table(group, "list")]
        await run(group, "set", "bank", *names, f"{field}={override}")
        assert [field, default, override, override] in await table(group, "show", "bank", *names)
        assert (await data(group, "restore", "bank", *names))["overrides"] == {}
    latest = (await table("audit", "--app", "bank", "--kind", "limit", "--limit", 1))[3]
    assert (latest[1], latest[-2:]) == ("admin", ["crm", "rate=5/1s"])
    assert len(await data("audit", "--app", "bank")) == 10

    for notify in (["a@yard.test", "b@yard.test"], []):
        await run("apps", "set", "bank", f"notify={','.join(notify) or ','}")
        (tmp_path / "bank.yaml").write_text(await run("settings", "export", "bank"))
        await run("apps", "restore", "bank")
        await run("settings", "apply", tmp_path / "bank.yaml")
        assert (await data("apps", "show", "bank"))["settings"]["notify"] == notify


async def test_no_command_ignores_what_it_is_given(yard):
    job = await shop.echo.options(tenant="globex").enqueue()
    for cause, *command in [
        ("twice", "jobs", "cancel", "--tenant", "acme", "--tenant=globex"),
        ("twice", "types", "set", "shop", "echo", "attempts=2", "attempts=3"),
        ("name", "queues", "create", "shop", "ledger", "name=journal"),
        ("type", "enqueue", "shop", "echo", "--options", '{"type": "add"}'),
        ("empty", "audit", "--app", ""),
        ("empty", "events", "--tenant", ""),
        ("count", "tasks", "preview", "@daily", "--count", 0),
        ("MODULE:APP", "dev", "--slots", 2),
        ("--probe-port", "scheduler", "--probe-host", "127.0.0.1"),
    ]:
        result = await attempt(*command)
        assert result.exit_code and cause in f"{result.stderr} {result.exception}", command
    assert [(each["id"], each["state"]) for each in await data("jobs", "list")] == [(job.id, "waiting")]
    assert await data("audit") == []


async def test_a_cancel_notifies_and_says_who_has_no_address(yard, office):
    job = await shop.echo.enqueue()
    assert (await attempt("jobs", "cancel", "--app", "shop", "--notify", "admins")).exit_code == 2
    result = await attempt("jobs", "cancel", job.id, "--notify", "starter,a@x.test", "--notify", "b@x.test")
    assert (result.exit_code, result.stderr) == (0, f"Job {job.id}: no mail address is known for starter.\n")
    mail = await data("jobs", "list", "--system", "--type", "send_mail")
    assert sorted(each["args"]["to"] for each in mail) == ["a@x.test", "b@x.test"]


async def test_a_task_is_changed_found_and_has_a_history_of_30_days(yard):
    await run("tasks", "create", "shop", "sum", "--type", "add", "--args", '{"a": 1}', "--tenant", "acme")
    await run("tasks", "change", "shop", "sum", "--args", '{"a": 2}', "--content", '{"name": "Q\\u001b4"}')
    shown = await table("tasks", "show", "shop", "sum")
    assert ["Content", r"name=Q\x1b4"] in shown
    assert ["Tenant", "acme"] in shown
    assert ["Arguments", '{"a":2}'] in shown
    assert [task["name"] for task in await data("tasks", "list", "-q", "acme", "--state", "active")] == [
        "sum"
    ]
    assert await data("tasks", "list", "--state", "paused", "--state", "suspended") == []

    server, runs = await yard.puppet(), []
    for _ in range(3):
        runs.append((await run("tasks", "run", "shop", "sum")).strip())
        await server.run()
    await yard.sql(
        "UPDATE jobyard.jobs SET created_at = now() - interval '31 days' WHERE id = $1", int(runs[0])
    )
    rows = [row[:2] for row in await table("tasks", "history", "shop", "sum") if row and row[0].isdigit()]
    assert rows == [[runs[2], "completed"], [runs[1], "completed"]]
    for misspelt in (["history", "shop", "sun"], ["list", "shpo"]):
        assert isinstance((await attempt("tasks", *misspelt)).exception, NotFound)


async def test_a_lane_is_listed_in_the_order_in_which_it_runs(yard):
    await run("queues", "create", "shop", "faxes")
    a, b, _ = [(await shop.echo.options(queue="faxes", key=key).enqueue()).id for key in "kkx"]
    await run("jobs", "cancel", a)
    await run("jobs", "retry", a)
    assert [job["id"] for job in await data("queues", "line", "shop", "faxes", "--key", "k")] == [b, a]


async def test_commands_can_insist_on_what_their_user_has_seen(yard):
    first = await shop.echo.enqueue()
    as_of = (await attempt("jobs", "cancel", "--all", "--dry-run")).stderr.split()[-1]
    later = await shop.echo.enqueue()
    assert await data("jobs", "cancel", "--all", "--as-of", as_of, "--note", "Wrong month") == {"count": 1}
    assert "Wrong month" in await run("jobs", "show", first.id)
    assert [each["action"] for each in await data("audit", "-q", f"#{first.id}")] == ["bulk_cancel"]

    seen = (await data("queues", "show", "shop", "mail"))["revision"]
    await run("queues", "pause", "shop", "mail", "--if-revision", seen)
    await run("queues", "rate", "shop", "mail", "5", "--key", "a", "--if-revision", 0)
    for command, refusal in (
        (("jobs", "delete", later.id, "--if-state", "running"), "is now waiting"),
        (("queues", "resume", "shop", "mail", "--if-revision", seen), "is paused by admin"),
        (("queues", "set", "shop", "mail", "rate_limit=1", "--if-revision", seen), "has changed meanwhile"),
        (("queues", "rate", "shop", "mail", "7", "--key", "a", "--if-revision", 0), "changed to 5 an hour"),
    ):
        assert refusal in str((await attempt(*command)).exception)


async def test_dev_refuses_a_file_name_before_it_starts_anything(tmp_path):
    result = await attempt("dev", "expenses.py", "--data-dir", tmp_path / "data")
    assert "is not MODULE:APP" in str(result.exception)
    assert not (tmp_path / "data").exists()
