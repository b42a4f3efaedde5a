"""The real services at work on a NATS server that has the users of `jobyard nats-users`, and no other."""

import asyncio
import json
import re
import shlex
import subprocess
from contextlib import asynccontextmanager

import nats
import pytest
from nats.js.errors import BadRequestError

import jobyard
from jobyard import App, JobFailed
from jobyard.bus import Bus
from jobyard.errors import Forbidden, Invalid
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.events import STREAM
from jobyard.messages.jobs import Accepted
from jobyard.messages.leases import Server
from jobyard_cli.dev.programs import find_nats
from tests.overview_api.test_events import listening
from tests.support import shop
from tests.support.nats_servers import ConfiguredNats, users_for
from tests.support.processes import ROOT
from tests.support.waiting import until
from tests.support.yard import Yard

SHIPPED = (ROOT / "deploy/nats/users.conf").read_text()
PURGE, DELETE = (f"$JS.API.STREAM.{verb}.{STREAM}" for verb in ("PURGE", "DELETE"))


@pytest.fixture
async def yard(request, database_url, tmp_path, monkeypatch):
    """With the shipped users, unless the test gives options for others."""
    config = users_for(*request.param.split()) if hasattr(request, "param") else SHIPPED
    with ConfiguredNats(tmp_path / "nats", config) as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            await yard.start_services()
            yield yard


@asynccontextmanager
async def connection(yard, user):
    """Its `denied` says whether NATS refuses an action."""
    errors = []

    async def note(error):
        errors.append(str(error))

    async def denied(action):
        errors.clear()
        await action
        # nats-py sends the first ping ahead of what it has buffered.
        await client.flush()
        await client.flush()
        return any("permissions violation" in error for error in errors)

    async with await nats.connect(yard.nats.url_of(user), error_cb=note) as client:
        client.denied = denied
        yield client


async def first_event(name, **options):
    async with jobyard.subscribe(name, **options) as events, asyncio.timeout(30):
        return await anext(events)


async def another_app(yard):
    crm = App("crm")
    sync = crm.job(name="sync")(shop.echo.handler)
    await yard.register(crm)
    return crm, sync


def test_the_shipped_users_are_what_their_command_writes():
    assert users_for(*shlex.split(SHIPPED.partition("\n")[0].partition("nats-users")[2])) == SHIPPED


def test_nats_refuses_the_users_while_a_password_is_missing_or_empty():
    def accepts(variables):
        command = [find_nats(), "-t", "--config", ROOT / "deploy/nats/users.conf"]
        return subprocess.run(command, env=variables, capture_output=True).returncode == 0

    passwords = dict.fromkeys(re.findall(r"NATS_PASSWORD_\w+", SHIPPED), "jy0123456789abcdef")
    assert (accepts(passwords), accepts({}), len(passwords)) == (True, False, 4)
    for name in passwords:
        assert [empty for empty in ("", " ", "\n", '""') if accepts(passwords | {name: empty})] == [], name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--app=shop.*", "1 to 64 letters"),
        ("--app=shop=>", "1 to 64 letters"),
        ("--app=system", "Jobyard's own"),
        ("--app=a-b --app=a_b", "would share the password"),
        ("--app=shop --app=shop=crm", "given twice"),
        ("--subscriber=billing", "name one app"),
        ('--subscriber=billing=a"b', "1 to 64 letters"),
    ],
)
def test_no_users_are_written_for_a_name_that_would_widen_their_rights(options, message):
    with pytest.raises(Invalid, match=message):
        users_for(*options.split())


async def test_each_shipped_user_can_do_its_work_and_is_denied_nothing(yard, monkeypatch):
    as_executor = {"JOBYARD_NATS_URL": yard.nats.url_of("shop-executor")}
    registered = asyncio.create_task(yard.command("register", "tests.support.shop:app", **as_executor))
    executor = await yard.executor(**as_executor)
    assert (await registered)[0] == 0

    monkeypatch.setenv("JOBYARD_NATS_URL", yard.nats.url_of("shop-client"))
    parent = await yard.ok("POST", "/jobs", {"app": "shop", "type": "descend", "args": {"depth": 1}})
    await yard.wait(parent["id"], "completed")
    assert (await yard.job(parent["id"] + 1))["started_by"] == "admin"
    held = await shop.hold.enqueue("held")
    await yard.marked("held")
    await held.cancel()
    with pytest.raises(JobFailed):
        await held.result(30)
    await held.retry()
    assert await shop.app.cancel_jobs(type="hold") == 1
    assert await (await shop.add.enqueue(2)).result(30) == 3
    await yard.override("types/add", attempts=2)
    async with listening(yard, after="0", app="shop") as stream:
        await stream.until(held, "canceled")

    monkeypatch.setenv("JOBYARD_NATS_URL", yard.nats.url_of("billing-subscriber"))
    assert (await first_event("billing", app="shop", events=["canceled"])).data["id"] == held.id
    seen = []
    async with jobyard.subscribe("billing", app="shop", window=10) as events, asyncio.timeout(30):
        async for event in events:
            seen.append(event.type)
            if event.type == "jobyard.settings.changed":
                break
    assert "jobyard.job.completed" in seen
    assert (await first_event("billing", app="shop", window=10)).type == "jobyard.settings.changed"

    executor.signal(15)
    assert await executor.exit_code() == 0
    await until(lambda: yard.sql("SELECT state = 'stopped' FROM jobyard.servers WHERE app = 'shop'"))
    assert "Violation" not in yard.nats.log.read_text()


async def test_a_subscriber_waits_for_the_first_services(database_url, tmp_path, monkeypatch, caplog):
    with ConfiguredNats(tmp_path / "nats", SHIPPED) as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            monkeypatch.setenv("JOBYARD_NATS_URL", server.url_of("billing-subscriber"))
            monkeypatch.setattr("jobyard.subscription.reader.PATIENCE_SECONDS", 0.5)
            waiting = asyncio.create_task(first_event("billing", app="shop"))
            await until(lambda: "is waiting for the overview-api" in caplog.text)
            await yard.start_services()
            job = await yard.sql("SELECT jobyard.enqueue('shop', 'echo')")
            assert (await waiting).data["id"] == job


@pytest.mark.parametrize("yard", ["--app=shop --app=crm=shop --subscriber=billing=shop"], indirect=True)
async def test_a_user_is_denied_all_that_is_not_its_work_and_is_told_so(yard, monkeypatch):
    _, sync = await another_app(yard)
    everyone = [
        PURGE,
        DELETE,
        f"$JS.API.STREAM.MSG.GET.{STREAM}",
        f"$JS.API.STREAM.UPDATE.{STREAM}",
        f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.audit",
        f"$JS.API.CONSUMER.DURABLE.CREATE.{STREAM}.billing",
        subjects.subscriber("audit", "shop"),
        subjects.subscriber("billing", None),
        subjects.logged("shop"),
        "jobyard.events.shop.job.add.completed",
        subjects.settings("shop", "change"),
        subjects.settings("system", "create_token"),
        subjects.settings("crm", "declare"),
        subjects.scheduler("shop", "enqueue"),
        subjects.scheduler("shop", "command"),
        subjects.scheduler("crm", "offer"),
        subjects.client("crm", "lookup"),
        subjects.heartbeats("crm"),
        subjects.server("shop", "one"),
        f"{subjects.inbox('shop')}.answer",
    ]
    private = ["jobyard.>", "jobyard.events.>", subjects.server("crm", "*"), subjects.client("shop", "*")]
    inboxes = ["_INBOX.>", "_INBOX.*.*", f"{subjects.inbox('crm')}.>"]
    executors = [subjects.scheduler("shop", "offer"), subjects.settings("shop", "declare")]
    for user, publish, subscribe in [
        ("shop-executor", everyone, [*private, *inboxes]),
        ("shop-client", [*everyone, *executors], [*private, *inboxes, subjects.server("shop", "*")]),
        ("billing-subscriber", [*everyone, *executors, subjects.client("shop", "enqueue")], private),
        ("services", [PURGE, DELETE], []),
    ]:
        async with connection(yard, user) as client:
            assert [each for each in publish if not await client.denied(client.publish(each))] == [], user
            assert [each for each in subscribe if not await client.denied(client.subscribe(each))] == [], user

    for user, job_type, subject in [
        ("billing-subscriber", shop.echo, "publish to jobyard.scheduler.shop.client.enqueue"),
        ("shop-client", sync, "subscribe to _inbox.apps.crm."),
    ]:
        monkeypatch.setenv("JOBYARD_NATS_URL", yard.nats.url_of(user))
        with pytest.raises(Forbidden, match=f"NATS does not let this user {subject}"):
            await job_type.enqueue()
    await shop.app.close()
    monkeypatch.setenv("JOBYARD_NATS_URL", yard.nats.url_of("crm-executor"))
    assert (await yard.job(await shop.echo.enqueue()))["state"] == "waiting"
    code, output = await yard.command("executor", "tests.support.shop:app")
    assert code == 1
    assert "Error: NATS does not let this user publish to jobyard.settings.shop.declare" in output


@pytest.mark.parametrize("yard", ["--app=shop --app=crm"], indirect=True)
async def test_nothing_in_a_message_gives_its_sender_more_rights(yard, caplog):
    crm, sync = await another_app(yard)
    theirs, their_server = await sync.enqueue("their secret"), await yard.puppet(crm)
    lease = await their_server.take()
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers WHERE app = 'crm'"))
    bus = await yard.enter_async_context(
        Bus(yard.nats.url_of("shop-executor"), "test", subjects.inbox("shop"))
    )
    origin = {"caller": "http:admin", "started_by": "http:admin"}

    def ask(subject, **body):
        request = {"origin": origin, "key": repr(body)} | body
        return bus.request(subjects.client("shop", subject), encode(request), Accepted)

    [job] = (await ask("enqueue", jobs=[{"app": "shop", "type": "echo"}])).ids
    assert (await yard.job(job))["started_by"] == "shop"
    with pytest.raises(Forbidden, match="admin"):
        await ask("enqueue", jobs=[{"app": "shop", "type": "echo"}], origin=origin | {"admin": True})
    with pytest.raises(Invalid, match="not the app that the subject names"):
        await ask("enqueue", jobs=[{"app": "crm", "type": "sync"}])
    with pytest.raises(LookupError):
        await ask("command", command="act", verb="cancel", job_id=theirs.id)
    for command in [
        {"command": "set_lane_rate", "queue": "ledger", "lane": "", "rate_limit": 0},
        {"command": "resume_task", "name": "vacuum"},
        {"command": "act", "verb": "delete", "job_id": job},
        {"command": "act", "verb": "cancel", "job_id": job, "priority": 1},
        {
            "command": "act",
            "verb": "cancel",
            "job_id": job,
            "notice": {"to": ["a@example.com"], "content": {}},
        },
        {"command": "act_in_bulk", "verb": "delete", "job_ids": [job]},
    ]:
        with pytest.raises(Forbidden, match="only cancel, retry, start or signal"):
            await ask("command", **command)
    await ask("command", command="act", verb="cancel", job_id=job, origin=origin | {"parent": job})
    assert [(each["action"], each["by"]) for each in (await yard.get("/audit"))["items"]] == [
        ("cancel", "shop")
    ]

    client = await bus.client()
    found = await client.request(subjects.client("shop", "lookup"), encode({"ids": [theirs.id]}))
    assert json.loads(found.data)["value"]["jobs"] == []
    await client.publish(subjects.client("shop", "lookup"), b"{}", "jobyard.events.crm.job.sync.forged")
    await until(lambda: "its reply subject is no _INBOX" in caplog.text)
    assert await yard.events("jobyard.events.crm.job.sync.forged") == []

    for server_id, exited in [(their_server.server.id, True), ("later", False)]:
        server = Server(id=server_id, name="impostor", release="r", cpus=1, slots=1, exited=exited)
        await client.publish(subjects.heartbeats("shop"), encode(server))
    await until(lambda: yard.sql("SELECT count(*) FROM jobyard.servers WHERE id = 'later'"))
    assert await yard.sql("SELECT state FROM jobyard.servers WHERE app = 'crm'") == "active"
    await their_server.finish(lease)
    await yard.wait(theirs, "completed", attempt=1)


@pytest.mark.parametrize("yard", ["--subscriber=billing=shop --subscriber=audit=*"], indirect=True)
async def test_a_subscriber_reads_only_its_app_and_cannot_turn_jetstream_on_others(yard, monkeypatch):
    _, sync = await another_app(yard)
    await sync.enqueue()
    await shop.echo.enqueue()
    before = await yard.events()
    monkeypatch.setenv("JOBYARD_NATS_URL", yard.nats.url_of("audit-subscriber"))
    assert (await first_event("audit")).id == before[0]["id"]
    monkeypatch.setenv("JOBYARD_NATS_URL", yard.nats.url_of("billing-subscriber"))
    refused = await asyncio.gather(
        first_event("billing"),
        first_event("billing", app="crm"),
        first_event("audit"),
        return_exceptions=True,
    )
    assert [type(error) for error in refused] == [Forbidden] * 3
    assert re.search(r"publish to jobyard\.subscribers\.billing\.app\.crm", str(refused[1]))

    async with connection(yard, "billing-subscriber") as client:
        jetstream, own = client.jetstream(), {"name": "billing", "filter_subject": "jobyard.events.shop.>"}
        pull_of_another = f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.audit"
        with pytest.raises(BadRequestError, match="must pull"):
            await jetstream.add_consumer(STREAM, **own, deliver_subject=pull_of_another)

        async def make(**config):
            request = encode({"stream_name": STREAM, "config": own | {"ack_policy": "explicit"} | config})
            subject = f"$JS.API.CONSUMER.CREATE.{STREAM}.billing.jobyard.events.shop.>"
            return json.loads((await client.request(subject, request, timeout=10)).data)

        assert "error" in await make(filter_subject="jobyard.events.crm.>")
        assert "error" in await make(filter_subject="")
        made = await make(Deliver_Subject=pull_of_another, durable_name="audit")
        assert (made["name"], made["config"].get("deliver_subject")) == ("billing", None)

        [message] = await (await jetstream.pull_subscribe_bind("billing", STREAM)).fetch(1, timeout=10)
        assert message.subject == "jobyard.events.shop.job.echo.queued"
        for reply in (
            PURGE,
            DELETE,
            "jobyard.events.crm.job.sync.forged",
            subjects.subscriber("audit", None),
        ):
            for subject in (
                message.reply,
                subjects.subscriber("billing", "shop"),
                f"$JS.API.STREAM.INFO.{STREAM}",
            ):
                await client.publish(subject, b"", reply)
        await message.ack_sync(10)
    assert await yard.events() == before
