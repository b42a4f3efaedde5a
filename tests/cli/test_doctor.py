"""`jobyard doctor` on servers that are in order, and on servers that have each fault which it looks for."""

import asyncio
import os
import re
import shutil
import signal
from urllib.parse import urlsplit

import asyncpg
import nats
import pytest
import trustme

from jobyard import limits
from jobyard.messages.events import STREAM
from jobyard_cli.doctor import nats_rights
from jobyard_cli.doctor.findings import findings_of
from jobyard_cli.doctor.mail import check_mail
from jobyard_cli.doctor.nats import check_nats
from jobyard_cli.doctor.postgres import check_postgres
from jobyard_scheduler.events.stream import ensure_stream
from jobyard_server.schema.migrate import migrate_when_reachable
from tests.support.nats_servers import ConfiguredNats, cluster_of, operator_and_creds, users_for
from tests.support.post_office import PostOffice
from tests.support.processes import JOBYARD, Process, free_port
from tests.support.proxy import Proxy
from tests.support.roles import PASSWORD, owned_database
from tests.support.server_versions import has_nats
from tests.support.waiting import until
from tests.support.yard import Yard

USERS = users_for("--app=shop", "--subscriber=billing=shop")


@pytest.fixture
def quickly(monkeypatch):
    """For tests that run no service."""
    monkeypatch.setattr("jobyard_cli.doctor.nats._LISTEN_SECONDS", 0)


async def told(check, level="FAIL"):
    """The findings of that level, each with its remedy."""
    found = await findings_of(check)
    assert PASSWORD not in str(found)
    return "\n".join(f"{each.words} -> {each.remedy}" for each in found if each.level == level)


def of_services(must_run=False):
    return check_nats(nats_rights.services(), must_run=must_run)


async def test_an_installation_passes_before_and_after_its_first_start_and_is_left_as_it_was(
    postgres, tmp_path, monkeypatch, caplog
):
    with ConfiguredNats(tmp_path / "nats", USERS) as server:
        async with owned_database(postgres) as url, Yard(url, server, tmp_path, monkeypatch) as yard:
            monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
            code, output = await yard.command("doctor")
            assert code == 0, output
            assert "note  there are no tables yet\n        -> run `jobyard migrate`" in output
            assert PASSWORD not in output
            assert server.access.password not in output
            assert await yard.sql("SELECT to_regnamespace('jobyard') IS NULL")
            assert "no tables yet" in await told(check_postgres(must_run=True))
            with monkeypatch.context() as patch:
                patch.setattr("jobyard_cli.doctor.nats._LISTEN_SECONDS", 0)
                missing = re.findall(r"no (\S+)", await told(of_services(must_run=True)))
                assert missing == ["scheduler", "settings-service", "overview-api", "stream"]
                assert "no scheduler" in await told(check_nats(nats_rights.client("shop"), must_run=True))

            await migrate_when_reachable(url)
            await yard.start_services()
            before = await yard.events("jobyard.events.shop.>")
            caplog.clear()
            running = asyncio.create_task(yard.command("doctor", "--running"))
            await asyncio.sleep(0)
            for user, role in {
                "shop-executor": nats_rights.executor("shop"),
                "shop-client": nats_rights.client("shop"),
                "billing-subscriber": nats_rights.subscriber("billing", "shop"),
            }.items():
                monkeypatch.setenv("JOBYARD_NATS_URL", server.url_of(user))
                found = await findings_of(check_nats(role, must_run=True))
                assert {each.level for each in found} == {"ok"}, found
            code, output = await running
            assert (code, "the scheduler has 1 replica" in output) == (0, True), output
            assert "Violation" not in server.log.read_text()
            assert [each.getMessage() for each in caplog.records if each.levelname != "INFO"] == []
            assert await yard.events("jobyard.events.shop.>") == before

            assert "with --executor, --client or --subscriber" in await told(of_services())
            other_app = check_nats(nats_rights.subscriber("billing", None), must_run=False)
            assert "may not publish to jobyard.subscribers.billing.all" in await told(other_app)
            monkeypatch.setenv("JOBYARD_NATS_URL", server.url_of("shop-client"))
            lacks = await told(check_nats(nats_rights.executor("shop"), must_run=False))
            assert "subscribe to jobyard.servers.shop" in lacks
            assert "publish to jobyard.scheduler.shop.offer" in lacks


async def test_it_goes_on_past_each_failure_and_shows_no_secret(database_url, tmp_path):
    variables = {
        "JOBYARD_DATABASE_URL": database_url,
        "JOBYARD_NATS_URL": f"nats://services:{PASSWORD}@127.0.0.1:{free_port()}",
        "JOBYARD_SMTP_URL": f"smtp://me:{PASSWORD}@127.0.0.1:{free_port()}",
        "JOBYARD_MAIL_FROM": "jobs@yard.test",
        "JOBYARD_ADMIN_TOKEN": PASSWORD,
        "JOBYARD_LEASE": "15",
        "JOBYARD_OIDC_CLIENT_SECRET": PASSWORD,
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    late = (shutil.which("faketime"), "-f", "+1h", *JOBYARD)
    doctor = Process(["doctor"], os.environ | variables, tmp_path, probed=False, program=late)
    try:
        assert await doctor.exit_code() == 1
    finally:
        doctor.destroy()
    failures = re.findall(r"^(\w.*)\n(?:  .*\n)*?  FAIL  (.*)", doctor.output, re.MULTILINE)
    assert [title for title, _ in failures] == ["Variables", "PostgreSQL", "NATS", "Mail", "Single sign-on"]
    assert re.search("FAIL  JOBYARD_LEASE: .*\n  FAIL  JOBYARD_ADMIN_TOKEN is too short", doctor.output)
    assert re.fullmatch(r"its clock is 3,[56]\d\d s behind this machine's", failures[1][1])
    assert "the schema is at version" in doctor.output
    assert PASSWORD not in doctor.output


async def test_a_server_that_is_silent_holds_it_up_only_so_long(monkeypatch):
    monkeypatch.setattr("jobyard_cli.doctor.findings.PATIENCE_SECONDS", 0.2)
    async with Proxy(list) as proxy:
        monkeypatch.setenv(
            "JOBYARD_DATABASE_URL", f"postgresql://127.0.0.1:{proxy.port}/a?connect_timeout=99"
        )
        monkeypatch.setenv("JOBYARD_NATS_URL", f"nats://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("JOBYARD_SMTP_URL", f"smtp://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("JOBYARD_MAIL_FROM", "jobs@yard.test")
        with proxy.silence():
            for check in (check_postgres(must_run=False), of_services(), check_mail(None)):
                assert "did not answer in time" in await told(check)


async def test_each_fault_of_a_database_is_named_with_its_remedy(postgres, monkeypatch):
    async def told_of(url, level="FAIL"):
        monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
        return await told(check_postgres(must_run=False), level)

    async with owned_database(postgres, "ENCODING 'LATIN1'") as url:
        assert "the encoding is LATIN1 -> make a database" in await told_of(url)
    async with owned_database(postgres) as url:
        name = urlsplit(url).username
        admin = await asyncpg.connect(postgres.url, database=name)
        assert "is not set" in await told_of("")
        assert "check the user, password" in await told_of(url.replace(PASSWORD, f"{PASSWORD}0"))
        assert "check that it runs" in await told_of(url.replace(str(postgres.access.port), str(free_port())))
        assert "read-only" in await told_of(f"{url}?options=--default_transaction_read_only%3Don")
        assert "not encrypted" in await told_of(url, "note")
        await admin.execute(f"ALTER ROLE {name} CONNECTION LIMIT 0")
        assert "raise max_connections" in await told_of(url)
        await admin.execute(f"ALTER ROLE {name} CONNECTION LIMIT 20; ALTER DATABASE {name} OWNER TO jobyard")
        assert re.search("fsync is off.*\nit allows 20 connections", await told_of(url, "warn"))
        await admin.execute((await told_of(url)).partition("may not make Jobyard's tables -> run: ")[2])
        assert await told_of(url) == ""

        await migrate_when_reachable(f"{postgres.url.rpartition('/')[0]}/{name}")
        assert "lacks rights" in await told_of(url)
        await admin.execute(f"GRANT USAGE ON SCHEMA jobyard TO {name}")
        assert "lacks rights" in await told_of(url)
        await admin.execute(
            "".join(
                f"GRANT ALL ON ALL {each} IN SCHEMA jobyard TO {name};" for each in ("TABLES", "ROUTINES")
            )
        )
        assert "not upgrade it" in await told_of(url, "warn")
        await admin.execute("INSERT INTO jobyard.migrations VALUES (999)")
        assert "-> upgrade Jobyard" in await told_of(url)
        await admin.execute("DELETE FROM jobyard.migrations WHERE number > 4")
        assert re.search("at version 4.*-> run `jobyard migrate`", await told_of(url))
        await admin.close()


async def test_a_server_that_is_too_old_fails(database_url, quickly, tmp_path, monkeypatch):
    monkeypatch.setattr("jobyard_cli.doctor.postgres.OLDEST_POSTGRES", 99)
    monkeypatch.setattr("jobyard_cli.doctor.nats._OLDEST", (2, 99))
    monkeypatch.setenv("JOBYARD_DATABASE_URL", database_url)
    assert "-> upgrade to PostgreSQL 99 or later" in await told(check_postgres(must_run=False))
    with ConfiguredNats(tmp_path / "nats", "") as server:
        monkeypatch.setenv("JOBYARD_NATS_URL", server.url)
        assert "-> upgrade NATS: Jobyard needs 2.99 or later" in await told(of_services())


async def test_each_fault_of_a_nats_server_is_named_with_its_remedy(quickly, tmp_path, monkeypatch):
    async def told_of(config, level="FAIL", url=lambda server: server.url):
        with ConfiguredNats(tmp_path / "nats", config) as server:
            monkeypatch.setenv("JOBYARD_NATS_URL", url(server))
            return await told(of_services(), level)

    assert re.search("max_payload is 65,536.*-> raise", await told_of("max_payload: 64KB"))
    assert "refused the credentials" in await told_of(USERS, url=lambda server: server.url_of("nobody"))
    assert "offers no TLS" in await told_of("", url=lambda server: server.url.replace("nats:", "tls:"))
    one_down = await told_of("", url=lambda server: f"{server.url},nats://127.0.0.1:{free_port()}")
    assert one_down.count("check that it runs") == 1
    assert "turn JetStream on" in await told_of(USERS.replace("jetstream: enabled", ""))
    assert "may not publish to $JS.API.STREAM.CREATE" in await told_of(USERS.replace("STREAM.CREATE", "X"))
    assert "may not read the account's limits" in await told_of(USERS.replace("API.INFO", "X"), "warn")
    monkeypatch.setenv("JOBYARD_STREAM_REPLICAS", "3")
    assert "this server is in no cluster" in await told_of("")


async def test_each_fault_of_the_stream_and_its_account_is_named(quickly, tmp_path, monkeypatch):
    account = (
        "accounts { A { jetstream { max_file: 64MB, max_streams: 2 }, users: [{user: a, password: a}] } }"
    )
    with ConfiguredNats(tmp_path / "nats", f"{account}\nno_auth_user: a") as server:
        monkeypatch.setenv("JOBYARD_NATS_URL", server.url)
        async with await nats.connect(server.url) as client:
            jetstream = client.jetstream()
            assert "room for a stream of only 64 MiB" in await told(of_services(), "warn")
            for name in "ab":
                await jetstream.add_stream(name=name, max_bytes=limits.MIB)
            assert "all the streams that it may" in await told(of_services())
            await jetstream.delete_stream("a")
            await jetstream.delete_stream("b")

            await ensure_stream(jetstream, None)
            assert await told(of_services()) == ""
            config = (await jetstream.stream_info(STREAM)).config
            for change, remedy in [
                ({"subjects": ["other"]}, "--subjects='jobyard.events.>'"),
                ({"max_msg_size": 1000}, "--max-msg-size=-1"),
                ({"discard": "new"}, "--discard=old"),
                ({"no_ack": True}, "--ack"),
                ({"max_bytes": 64 * limits.MIB}, f"--max-bytes={48 * limits.MIB}"),
                ({"sealed": True}, "a scheduler makes another"),
            ]:
                await jetstream.update_stream(config.evolve(**change))
                assert (await told(of_services())).endswith(remedy)

    plan = {"R3": {"disk_storage": 10 * limits.MIB, "streams": -1, "consumer": -1}}
    for own_limits, words in [
        ({"disk_max_stream_bytes": limits.MIB}, "room for a stream of only 1 MiB"),
        ({"disk_storage": 0, "mem_storage": 0, "streams": 0, "consumer": 0, "tiered_limits": plan}, "to 3"),
    ]:
        config, creds = operator_and_creds(**own_limits)
        (tmp_path / "creds").write_text(creds)
        monkeypatch.setenv("JOBYARD_NATS_CREDS", str(tmp_path / "creds"))
        with ConfiguredNats(tmp_path / "hosted", config) as server:
            monkeypatch.setenv("JOBYARD_NATS_URL", server.url)
            assert words in await told(of_services())


async def test_a_cluster_needs_a_newer_nats_and_its_replicas(quickly, tmp_path, monkeypatch, request):
    nodes = cluster_of(3, tmp_path)
    for node in nodes.values():
        request.addfinalizer(node.kill)
        node.start()
    monkeypatch.setenv("JOBYARD_NATS_URL", url := next(iter(nodes.values())).url)

    async def says(words, level="FAIL"):
        return words in await told(of_services(), level)

    if not has_nats(2, 11):
        assert await says("a cluster needs 2.11 or later")
        return
    await until(lambda: says("set JOBYARD_STREAM_REPLICAS=3", "warn"), 60)
    monkeypatch.setenv("JOBYARD_STREAM_REPLICAS", "3")
    async with await nats.connect(url) as client:

        async def is_made():
            made = await asyncio.gather(ensure_stream(client.jetstream(), 3), return_exceptions=True)
            return made == [None]

        await until(is_made, 60)
    await until(lambda: says("the stream has 3 replicas", "ok"), 60)
    assert await told(of_services()) == ""
    monkeypatch.setenv("JOBYARD_STREAM_REPLICAS", "5")
    assert await says("is 5, and the stream has 3")
    monkeypatch.setenv("JOBYARD_STREAM_REPLICAS", "3")
    name, node = nodes.popitem()
    os.kill(node.pid, signal.SIGTERM)
    await until(lambda: says(f"replica on {name} is offline"), 60)


async def test_mail_is_tried_and_sent_only_when_asked_for(tmp_path, monkeypatch, request):
    office, authority = PostOffice(), trustme.CA()
    request.addfinalizer(office.close)
    await office.open(authority.issue_cert("127.0.0.1"))
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    assert await told(check_mail(None)) == ""
    assert "set JOBYARD_SMTP_URL" in await told(check_mail("me@yard.test"))
    monkeypatch.setenv("JOBYARD_SMTP_URL", f"smtp://me:{PASSWORD}@127.0.0.1:{office.port}")
    assert "JOBYARD_MAIL_FROM is not set" in await told(check_mail(None))
    monkeypatch.setenv("JOBYARD_MAIL_FROM", "jobs@yard.test")
    assert "set JOBYARD_SMTP_CA_FILE" in await told(check_mail(None))
    monkeypatch.setenv("JOBYARD_SMTP_CA_FILE", str(tmp_path / "ca.pem"))
    assert "takes mail from jobs@yard.test" in await told(check_mail(None), "ok")
    assert office.asked == []

    office.answers["me@yard.test"] = ["550 no such person"]
    assert "no such person" in await told(check_mail("me@yard.test"))
    assert await told(check_mail("me@yard.test")) == ""
    assert [each["To"] for each in office.mail] == ["me@yard.test"]

    monkeypatch.setenv("JOBYARD_SMTP_URL", f"smtp://me:wrong-secret@127.0.0.1:{office.port}")
    refusal = await told(check_mail(None))
    assert ("refused the user and password" in refusal, "wrong-secret" in refusal) == (True, False)

    async def refuse(*_):
        return "553 not your address"

    office.handle_MAIL = refuse
    monkeypatch.setenv("JOBYARD_SMTP_URL", f"smtp://127.0.0.1:{office.port}")
    assert "not your address -> correct JOBYARD_MAIL_FROM" in await told(check_mail(None))
