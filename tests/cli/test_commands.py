import json
import os

import pytest

from jobyard_cli.main import jobyard
from tests.support import shop
from tests.support.processes import ROOT, Process


async def test_enqueue_prints_the_id_or_waits_for_the_result(yard):
    await yard.executor()
    code, output = await yard.command("enqueue", "shop", "add", "--args", '{"a": 1}')
    assert (code, (await yard.wait(int(output), "completed"))["result"]) == (0, 2)
    assert await yard.command("enqueue", "shop", "add", "--args", f'{{"a": {2**70}}}', "--wait") == (
        0,
        f"{2**70 + 1}\n",
    )
    code, output = await yard.command("enqueue", "shop", "misbehave", "--args", '{"how": "fail"}', "--wait")
    assert (code, "ended as failed (error): card declined" in output) == (1, True)
    code, output = await yard.command("enqueue", "shop", "add", "--args", "{a: 1}")
    assert (code, output.startswith("Error: --args: the JSON is broken")) == (1, True)


async def test_the_overview_shows_users_text_as_text(yard):
    hostile = "[red]a\x1b[2Jb\x9b\u202e"
    await shop.echo.options(description=hostile).enqueue()
    code, output = await yard.command("overview")
    assert (code, r"[red]a\x1b[2Jb\x9b\u202e" in output, "no_server" in output) == (0, True, True)
    code, output = await yard.command("overview", "--json")
    assert output.isascii()
    assert json.loads(output)["waiting"][0]["description"] == hostile


async def test_tokens_are_made_listed_and_revoked(yard):
    _, secret = await yard.command("tokens", "create", "billing", "--role", "viewer", "--app", "shop")
    assert (await yard.command("overview", JOBYARD_TOKEN=secret))[0] == 0
    code, output = await yard.command("tokens", "create", "brief", "--role", "viewer", "--expires-at", "")
    assert (code, "expires_at" in output) == (1, True)
    assert "billing" in (await yard.command("tokens", "list"))[1]
    assert await yard.command("tokens", "revoke", "billing") == (0, "")
    assert [token["name"] for token in json.loads((await yard.command("tokens", "list", "--json"))[1])] == [
        "admin"
    ]


async def test_register_declares_an_app_without_running_it(yard):
    assert (await yard.command("register", "examples.archive:app"))[0] == 0
    assert (await yard.get("/apps/archive/types/compress"))["settings"]["attempts"] == 3


@pytest.mark.parametrize(
    ("service", "variable", "value"),
    [
        ("scheduler", "JOBYARD_DATABASE_URL", "mysql://user:secret@host"),
        ("scheduler", "JOBYARD_NATS_URL", "user:secret@host"),
        ("scheduler", "JOBYARD_LEASE", "15"),
        ("scheduler", "JOBYARD_SMTP_URL", "smtp://user:secret"),
        ("settings-service", "JOBYARD_ADMIN_TOKEN", "secret"),
    ],
)
async def test_a_malformed_variable_stops_a_service_and_is_named_without_its_secret(
    bare_yard, service, variable, value
):
    code, output = await bare_yard.command(service, **{variable: value})
    assert (code, output.startswith(f"Error: {variable}"), "secret" in output) == (1, True, False)


async def test_a_task_is_made_tuned_run_and_shown(yard):
    async def tasks(*arguments):
        code, output = await yard.command("tasks", *arguments)
        assert code == 0, output
        return output

    await tasks("create", "shop", "nightly", "--type", "add", "--args", '{"a": 1}', "cron=@yearly")
    assert "Every 2 h" in await tasks("set", "shop", "nightly", "every=2h", "auto-pause=no")
    run = (await tasks("run", "shop", "nightly")).strip()
    await tasks("disable", "shop", "nightly")
    assert ["shop", "nightly", "disabled", "Every", "2", "h"] in map(
        str.split, (await tasks("list")).splitlines()
    )
    rows = [line.split()[:4] for line in (await tasks("show", "shop", "nightly")).splitlines()]
    assert ["enabled", "true", "false", "false"] in rows
    assert [run, "skipped"] in [row[:2] for row in rows]


def test_every_operators_command_takes_json():
    commands = [jobyard.commands[name] for name in ("enqueue", "overview", "activity", "audit", "events")]
    commands += [
        each for group in jobyard.commands.values() for each in getattr(group, "commands", {}).values()
    ]
    assert [each.name for each in commands if "as_json" not in [option.name for option in each.params]] == []


async def test_an_executor_finds_nats_in_the_file_that_jobyard_dev_writes(yard):
    (yard.folder / ".jobyard").mkdir()
    (yard.folder / ".jobyard/env").write_text(f"JOBYARD_NATS_URL={yard.nats.url}\n")
    bare = {name: value for name, value in os.environ.items() if not name.startswith("JOBYARD_")}
    arguments, variables = ["executor", "tests.support.shop:app"], bare | {"PYTHONPATH": str(ROOT)}
    executor = Process(arguments, variables, yard.folder, probed=True, cwd=yard.folder)
    yard.callback(executor.destroy)
    await executor.ready()
    assert await (await shop.add.enqueue(1, 2)).result() == 3
    assert "JOBYARD_NATS_URL" not in executor.output
