"""The Node.js example, as the NATS users that its README names. All its messages must fit proto/."""

import asyncio
import gzip
import json
import os
import re
import secrets
import signal
import subprocess
from datetime import timedelta

import jsonschema
import pytest

from jobyard.messages import asyncapi
from jobyard.messages.codec import encode
from tests.support.nats_servers import ConfiguredNats, users_for
from tests.support.node import npm_ci
from tests.support.processes import ROOT
from tests.support.waiting import until
from tests.support.yard import Yard

EXAMPLE = ROOT / "examples/node"


class Node:
    def __init__(self, yard, user, *arguments, **variables):
        self._log = yard.folder / f"node-{secrets.token_hex(4)}.log"
        variables = os.environ | {"JOBYARD_NATS_URL": yard.nats.url_of(user)} | variables
        with self._log.open("w") as log:
            self.popen = subprocess.Popen(
                ["node", *arguments], cwd=EXAMPLE, env=variables, stdout=log, stderr=log
            )
        yard.callback(self.popen.wait)
        yard.callback(self.popen.kill)
        yard.callback(lambda: print(arguments, self.output[-2000:]))

    @property
    def output(self):
        return self._log.read_text()

    async def ended(self, signum=None):
        if signum:
            self.popen.send_signal(signum)
        await until(lambda: self.popen.poll() is not None, 60)
        return self.popen.returncode, self.output


@pytest.fixture
async def yard(database_url, tmp_path, monkeypatch):
    npm_ci(EXAMPLE)
    with ConfiguredNats(tmp_path / "nats", users_for("--app=words", "--subscriber=tally=words")) as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            yard.lease = timedelta(seconds=2)
            await yard.start_services()
            yield yard


def check_against_asyncapi(messages):
    document, checked = asyncapi.document(), set()
    patterns = {
        name: re.sub(r"\\\{\w+\\\}", "[^.]+", re.escape(channel["address"] or "-"))
        for name, channel in document["channels"].items()
    }
    for subject, data in messages:
        [name] = [name for name, pattern in patterns.items() if re.fullmatch(pattern, subject)]
        described = document["channels"][name]["messages"][name]
        if described.get("contentType") != "text/plain" and ".echo:" not in subject:
            body = json.loads(gzip.decompress(data) if "contentType" in described else data)
            schema = {"allOf": [described["payload"]], "components": document["components"]}
            jsonschema.Draft7Validator(schema).validate(body)
            checked.add(name)
    return checked


async def test_a_team_without_python_enqueues_handles_and_subscribes(yard):
    messages = []

    async def tap(message):
        messages.append((message.subject, message.data))

    async def client(*arguments):
        return await Node(yard, "words-client", "client.js", *arguments).ended()

    async def enqueue(type, options=None, **args):
        job = {"app": "words", "type": type, "args": args, **(options or {})}
        return (await yard.ok("POST", "/jobs", encode(job)))["id"]

    async def reading(text, **options):
        job = await enqueue("read_aloud", options, text=text, pause=600)
        await yard.wait(job, "running", progress={"fraction": 0, "message": text})
        return job

    await yard.bus.listen("jobyard.>", tap)
    executor = Node(yard, "words-executor", "jobs.js", SLOTS="3", GRACE_SECONDS="7")
    subscriber = Node(yard, "tally-subscriber", "subscriber.js")
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.apps WHERE name = 'words'"))

    # Results, logs longer than one offer's share, and refusals
    words = [f"wörd{number}" for number in range(60)]
    _, counted = await client("enqueue", "count", json.dumps({"text": " ".join(words)}))
    assert await client("result", counted.strip()) == (0, '{"words":60}\n')
    log = await yard.get(f"/jobs/{int(counted)}/log", limit=100)
    assert [line["message"] for line in log["items"]] == [f"counted {word}" for word in words]
    code, refusal = await client("enqueue", "cuont")
    assert (code, 'the nearest is "count"' in refusal) == (1, True)
    assert (await yard.call("POST", "/jobs", {"app": "words", "type": "count", "args": {}}))[0] == 422

    # Failures. The cut in the error's text leaves half an emoji.
    long = await reading("on-and-on")
    retried = await enqueue("translate", text="abcd😀", outages=2)
    hopeless = await enqueue("translate", text="no", outages=9)
    too_large = await enqueue("translate", text="ΐ" * 60_000)
    too_precise = await enqueue("translate", text="no", outages=2**63 + 1)
    slow = await enqueue("read_aloud", {"timeout": "100ms", "attempts": 1}, text="slow", pause=600)
    assert (await yard.wait(retried, "completed", attempt=3))["result"] == "ABCD😀"
    assert "translator is away" in (await yard.wait(hopeless, "failed", attempt=3))["error"]
    assert "256 KiB" in (await yard.wait(too_large, "failed", attempt=1))["error"]
    await yard.wait(too_precise, "failed", reason="arguments")
    await yard.wait(slow, "timed_out")

    # A flow's step keeps its value through a sleep.
    quiz = await enqueue("quiz", text=" ".join(words), seconds=600)
    await yard.wait(quiz, "waiting", reason="sleep")
    await yard.act("start", quiz)
    picked = (await yard.wait(quiz, "completed"))["result"]
    assert [line["message"] for line in (await yard.get(f"/jobs/{quiz}/log"))["items"]] == [
        f"remember {picked}"
    ]

    # More results at once than one message holds
    large = {"app": "words", "type": "translate", "args": {"text": "ß" * 125_000}}
    for job in (await yard.ok("POST", "/jobs/batch", encode({"jobs": [large] * 4})))["ids"]:
        await yard.wait(job, "completed", attempt=1)

    # A job that needs all the slots waits for them. The one in its way outlasts the lease, and is canceled.
    await yard.ok("PATCH", "/apps/words/types/count/settings", {"slots": 3})
    wide = await enqueue("count", text="wide")
    await yard.wait(wide, "running", active=False)
    outlasted = "SELECT now() - started_at > '3 s' FROM jobyard.jobs WHERE id = $1"
    await until(lambda: yard.sql(outlasted, long))
    assert (await client("cancel", str(long)))[0] == 0
    await yard.wait(wide, "completed")
    assert await yard.event_names(long) == ["queued", "started", "canceled"]

    # SIGTERM lets a short job finish, and hands a long one back at no cost.
    endless, short = await reading("endless"), await enqueue("read_aloud", text="short", pause=4)
    await yard.wait(short, "running", progress={"fraction": 0, "message": "short"})
    assert await executor.ended(signal.SIGTERM) == (0, "")
    await yard.wait(short, "completed")
    assert [each["outcome"] for each in (await yard.wait(endless, "waiting"))["history"]] == ["handed_back"]
    await until(lambda: yard.sql("SELECT state = 'stopped' FROM jobyard.servers WHERE app = 'words'"))

    events = await yard.events("jobyard.events.words.>")
    lines = [f"{each['subject']} {each['type']}" for each in events]
    await until(lambda: subscriber.output.splitlines() == lines)
    assert (await subscriber.ended(signal.SIGTERM))[0] == 0
    assert "Violation" not in yard.nats.log.read_text()

    checked = await asyncio.to_thread(check_against_asyncapi, list(messages))
    assert checked >= {
        "declare",
        "offer",
        "assignment",
        "heartbeat",
        "clientEnqueue",
        "clientCommand",
        "flow",
        "event",
        "fetch",
    }
    assignments = [
        json.loads(data) for subject, data in messages if subject.startswith("jobyard.servers.words.")
    ]
    tokens = [lease["token"] for each in assignments for lease in each.get("leases", ())]
    assert 2**48 < max(tokens) < 2**53
