"""TLS, credentials files and the stream's replicas."""

import asyncio
import json
import os
import signal
from contextlib import suppress

import pytest
import trustme

import jobyard
from jobyard.bus import LINK_ERRORS, Bus
from jobyard.errors import Invalid, Unauthorized, Unavailable
from jobyard.messages.events import STREAM
from jobyard.nats_access import FILE_VARIABLES, Access
from jobyard_server.runtime.environment import stream_replicas
from tests.support import shop
from tests.support.nats_servers import ConfiguredNats, cluster_of, operator_and_creds, users_for
from tests.support.waiting import until
from tests.support.yard import ALL_PUBLISHED, Yard

ECHO = {"app": "shop", "type": "echo"}


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes a private CA's certificates and a user's credentials. Gives the server's configuration."""
    authority, (operator, creds) = trustme.CA(), operator_and_creds()
    client = authority.issue_cert("client.example")
    authority.cert_pem.write_to_path(tmp_path / "CA")
    client.cert_chain_pems[0].write_to_path(tmp_path / "CERT")
    client.private_key_pem.write_to_path(tmp_path / "KEY")
    (tmp_path / "CREDS").write_text(creds)
    for name in FILE_VARIABLES:
        monkeypatch.setenv(name, str(tmp_path / name.removeprefix("JOBYARD_NATS_")))
    server = tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    tls = {"cert_file": str(server), "key_file": str(server), "ca_file": str(tmp_path / "CA"), "verify": True}
    return f"tls: {json.dumps(tls | {'timeout': 10})}\n{operator}"


async def completed_event(**options):
    async with jobyard.subscribe("billing", events="completed", **options) as events, asyncio.timeout(60):
        return await anext(events)


async def refusal(url):
    async with Bus(url, "test") as bus:
        with pytest.raises(Unauthorized) as refused:
            await bus.request("jobyard.scheduler.shop.enqueue", b"", bool)
    return str(refused.value)


async def test_a_nats_server_that_could_not_carry_a_full_message_is_not_used(tmp_path, caplog):
    with ConfiguredNats(tmp_path, "max_payload: 64KB") as server:
        async with Bus(server.url, "test") as bus:
            await until(lambda: "max_payload" in caplog.text)
            with pytest.raises(Unavailable, match="max_payload is 65,536 bytes: give it 1 MiB"):
                await bus.request("jobyard.scheduler.shop.enqueue", b"", bool, patience=1)


async def test_every_connection_uses_the_private_ca_the_certificate_and_the_credentials(
    files, database_url, tmp_path, monkeypatch
):
    with ConfiguredNats(tmp_path / "nats", files) as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            await yard.start_services()
            registered = asyncio.create_task(yard.command("register", "examples.archive:app"))
            executor = await yard.executor()
            assert (await registered)[0] == 0
            job = await shop.add.enqueue(2)
            assert await job.result(30) == 3
            assert (await completed_event()).data["id"] == job.id
            # Only the process that sends the heartbeats can tell of this.
            executor.signal(9)
            await until(lambda: yard.sql("SELECT state = 'crashed' FROM jobyard.servers WHERE app = 'shop'"))

        with ConfiguredNats(tmp_path / "plain", "") as plain, monkeypatch.context() as patch:
            no_tls = asyncio.create_task(refusal(plain.url))
            await asyncio.sleep(0)
            patch.delenv("JOBYARD_NATS_CREDS")
            no_creds = asyncio.create_task(refusal(server.url))
            await asyncio.sleep(0)
            patch.delenv("JOBYARD_NATS_CA")
            assert "certificate of NATS is not trusted" in await refusal(server.url)
            assert "NATS offers no TLS" in await no_tls
            assert "refused the credentials" in await no_creds


@pytest.mark.parametrize("variable", FILE_VARIABLES)
def test_a_file_that_is_missing_or_malformed_is_named_by_its_variable(files, tmp_path, monkeypatch, variable):
    (tmp_path / "secret").write_text("-----BEGIN USER NKEY SEED-----\nsecret\n")
    for path in (tmp_path / "secret", tmp_path / "no secret", "secret" * 100):
        monkeypatch.setenv(variable, str(path))
        with pytest.raises(Invalid, match=variable) as refused:
            Access("nats://127.0.0.1")
        assert "secret" not in str(refused.value)


def test_settings_that_contradict_each_other_or_are_out_of_range_are_refused(files, monkeypatch):
    with pytest.raises(Invalid, match="keep one of them"):
        Access("nats://user:secret@127.0.0.1")
    with pytest.raises(Invalid, match="JOBYARD_NATS_URL is malformed"):
        Access("nats://user:12/secret@127.0.0.1")
    monkeypatch.delenv("JOBYARD_NATS_CERT")
    with pytest.raises(Invalid, match="JOBYARD_NATS_KEY is set without JOBYARD_NATS_CERT"):
        Access("nats://127.0.0.1")
    for replicas in ("0", "6", "12", "three"):
        monkeypatch.setenv("JOBYARD_STREAM_REPLICAS", replicas)
        with pytest.raises(Invalid, match="JOBYARD_STREAM_REPLICAS"):
            stream_replicas()


async def test_a_password_may_hold_any_character_if_the_url_escapes_it(database_url, tmp_path, monkeypatch):
    class Server(ConfiguredNats):
        url = property(lambda self: f"nats://me:a%2Fb%40c%2C@127.0.0.1:{self.access.port}")

    with Server(tmp_path / "nats", 'authorization { user: me, password: "a/b@c," }') as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            await yard.start_services()
            await shop.echo.enqueue()
            await until(lambda: yard.sql(ALL_PUBLISHED))


async def test_a_lone_server_is_not_made_to_claim_replicas(yard, monkeypatch, caplog):
    await shop.echo.enqueue()
    await yard.events()
    monkeypatch.setenv("JOBYARD_STREAM_REPLICAS", "3")
    await yard.start_scheduler()
    await until(lambda: "JOBYARD_STREAM_REPLICAS is not in force yet: this NATS server is" in caplog.text)
    assert (await (await yard.bus.client()).jetstream().stream_info(STREAM)).config.num_replicas == 1
    await yard.scheduler.stop()
    await (await yard.bus.client()).jetstream().delete_stream(STREAM)
    await shop.echo.enqueue()
    await until(lambda: "not supported in non-clustered mode" in caplog.text)


async def test_the_stream_takes_more_replicas_and_loses_nothing_when_nodes_pause_or_die(
    database_url, tmp_path, monkeypatch, request, caplog
):
    nodes = cluster_of(3, tmp_path, users_for("--subscriber=billing=shop"))
    for node in nodes.values():
        request.addfinalizer(node.kill)
        node.start()

    class Cluster:
        url = ",".join(node.url for node in nodes.values())

    async def stream(name, replicas):
        """Once that many nodes count as current."""
        with suppress(*LINK_ERRORS):
            info = await (await yard.bus.client()).jetstream(timeout=1).stream_info(name)
            followers = [each for each in info.cluster.replicas or () if each.current]
            return info.cluster.leader and len(followers) + 1 == info.config.num_replicas == replicas and info

    def is_copied():
        """NATS 2.9.10 calls a new replica current before it has copied the stream."""
        blocks = f"data/jetstream/*/streams/{STREAM}/msgs/*.blk"
        sizes = {sum(each.stat().st_size for each in node.directory.glob(blocks)) for node in nodes.values()}
        return len(sizes) == 1 and 0 not in sizes

    async with Yard(database_url, Cluster, tmp_path, monkeypatch) as yard:
        await yard.start_services()
        single = await until(lambda: stream(STREAM, 1), 60)
        await (await yard.bus.client()).jetstream().update_stream(single.config.evolve(max_age=3600))
        job = await shop.echo.enqueue()
        await (await yard.puppet()).run()
        await until(lambda: yard.sql(ALL_PUBLISHED), 60)

        monkeypatch.setenv("JOBYARD_STREAM_REPLICAS", "3")
        await yard.scheduler.stop()
        await yard.start_scheduler()
        triple = await until(lambda: stream(STREAM, 3), 60)
        assert triple.config == single.config.evolve(max_age=3600, num_replicas=3)

        await until(is_copied, 60)
        followers = [node for name, node in nodes.items() if name != triple.cluster.leader]
        for node in followers:
            os.kill(node.pid, signal.SIGSTOP)
        caplog.clear()
        later = await yard.sql("SELECT jobyard.enqueue_many($1::json)", json.dumps([ECHO] * 12))
        await until(lambda: "events are not published" in caplog.text)
        # This version calls the next try a duplicate, and drops the events once its leader gives up.
        if (await yard.bus.client()).connected_server_version.minor == 10:
            await until(lambda: "NO quorum" in nodes[triple.cluster.leader].log.read_text(), 60)
        for node in followers:
            os.kill(node.pid, signal.SIGCONT)
        await until(lambda: yard.sql(ALL_PUBLISHED), 60)
        monkeypatch.setattr(
            Cluster, "url", nodes[(await until(lambda: stream(STREAM, 3), 60)).cluster.leader].url
        )
        assert {event["data"]["id"] for event in await yard.events()} == {job.id, *later}

        nodes.pop(single.cluster.leader).kill()
        monkeypatch.setenv(
            "JOBYARD_NATS_URL", ",".join(n.url_of("billing-subscriber") for n in nodes.values())
        )
        assert (await completed_event(app="shop")).data["id"] == job.id
