import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from jobyard import App
from jobyard_overview.routes import enqueue
from tests.support import shop

COUNT = "SELECT count(*) FROM jobyard.all_jobs"


def write(yard, content):
    path = yard.folder / "rows.csv"
    path.write_text(content)
    return path


async def stored(yard):
    """Oldest first."""
    jobs, page = [], {"next": ""}
    while page["next"] is not None:
        page = await yard.get("/jobs", limit=1000, cursor=page["next"])
        jobs += page["items"]
    return jobs[::-1]


async def test_a_file_is_stored_once_unless_it_is_enqueued_again_on_purpose(yard):
    command = ("enqueue", "shop", "add", "--from", write(yard, "A;B\n1;2\n1;2\n3;\n"))
    command += ("--options", '{"tenant": "acme"}')
    assert await yard.command(*command) == (0, "Enqueued 3 jobs.\n")
    assert "Stored already: 3 rows" in (await yard.command(*command))[1]
    _, output = await yard.command(*command, "--again", "--skip", 2)
    name = output.split("--again-as ")[1].split()[0]
    _, output = await yard.command(*command, "--again-as", name, "--skip", 1, "--json")
    assert json.loads(output) == {"rows": 3, "enqueued": 1, "existing": 1, "skipped": 1}
    both, one = {"a": 1, "b": 2}, {"a": 3}
    assert [(job["args"], job["tenant"]) for job in await stored(yard)] == [
        (args, "acme") for args in (both, both, one, one, both)
    ]


async def test_a_row_of_totals_enqueues_nothing_unless_it_is_said_to_be_a_job(yard):
    command = ("enqueue", "shop", "count", "--from", write(yard, "name,seconds\nAnn,2\nBob,3\nTotal,5\n"))
    code, output = await yard.command(*command)
    assert (code, "line 4 looks like a row of totals" in output, await yard.sql(COUNT)) == (1, True, 0)
    assert await yard.command(*command, "--no-totals") == (0, "Enqueued 3 jobs.\n")


async def test_a_fault_in_the_last_row_enqueues_nothing(yard):
    path = write(yard, "a\n" + "1\n" * 5000 + "\x1b[2J\n")
    code, output = await yard.command("enqueue", "shop", "add", "--from", path)
    assert (code, r'line 5002, column "a": "\x1b[2J" is not a number' in output) == (1, True)
    code, output = await yard.command(
        "enqueue", "shop", "add", "--from", path, "--options", '{"unique": "u"}'
    )
    assert (code, "would make them all one job" in output, await yard.sql(COUNT)) == (1, True, 0)


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGKILL])
async def test_a_command_that_broke_off_resumes_in_order_without_doubles(yard, monkeypatch, signum):
    command = ("enqueue", "shop", "add", "--from", write(yard, "\n".join(["a", *map(str, range(6500))])))
    process, check_arguments = yard.process(*command, probed=False), enqueue.check_arguments

    def signal_halfway(job, *schemas):
        """While the command waits for this row's batch, so that it cannot have finished."""
        if json.loads(bytes(job.args)) == {"a": 3000}:
            process.signal(signum)
        check_arguments(job, *schemas)

    monkeypatch.setattr(enqueue, "check_arguments", signal_halfway)
    assert await process.exit_code() != 0
    if signum == signal.SIGINT:
        assert "of 6,500 rows are stored" in process.output
        assert "run the command again within 24 hours" in process.output
    code, output = await yard.command(*command)
    assert (code, "Stored already" in output) == (0, True)
    assert [job["args"]["a"] for job in await stored(yard)] == list(range(6500))


async def test_rows_come_from_a_pipe(yard):
    done = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-m", "jobyard_cli", "enqueue", "shop", "add", "--from", "-"],
        input=b'{"a": 1}\n{"a": 2}\n',
        capture_output=True,
        env=os.environ,
    )
    assert (done.stdout, done.stderr) == (b"Enqueued 2 jobs.\n", b"")
    assert [job["args"] for job in await stored(yard)] == [{"a": 1}, {"a": 2}]


async def test_waiting_ends_with_the_files_own_jobs_and_fails_if_any_did_not_complete(yard):
    await yard.executor()
    await yard.ok("POST", "/jobs", {"app": "shop", "type": "count", "args": {"name": "other"}, "delay": "1h"})
    path = write(yard, "name,seconds\nx,0.5\nx,0\nx,0.2\n")
    code, output = await yard.command("enqueue", "shop", "count", "--from", path, "--wait")
    assert (code, output.splitlines()[-1]) == (0, "3 jobs completed.")
    assert [job["state"] for job in await stored(yard)] == ["waiting", *["completed"] * 3]
    path = write(yard, "how\nfail\nfail\n")
    code, output = await yard.command("enqueue", "shop", "misbehave", "--from", path, "--wait")
    assert (code, "2 failed" in output, "card declined" in output) == (1, True, True)


async def test_each_row_joins_the_lane_of_its_key_and_a_bad_key_enqueues_nothing(yard):
    app = App("bank")
    app.job(queue=app.queue("ledger"), key_field="name")(shop.count.handler)
    await yard.register(app)
    command = ("enqueue", "bank", "count", "--from")
    code, output = await yard.command(*command, write(yard, "name\n" + "x\n" * 2500 + "y" * 257))
    assert (code, 'line 2502, column "name"' in output, await yard.sql(COUNT)) == (1, True, 0)
    await yard.command(*command, write(yard, "name,Account\nx,007\ny,a.b > 🙂\n"), "--key-field", "account")
    assert [(job["key"], job["args"]) for job in await stored(yard)] == [
        ("007", {"name": "x"}),
        ("a.b > 🙂", {"name": "y"}),
    ]
