"""NATS as hosts offer it, and as its newer versions behave."""

import json

import nats
import pytest
import trustme

from jobyard import limits
from jobyard.bus import Bus
from jobyard.errors import Unavailable
from jobyard.messages.events import STREAM
from tests.support import shop
from tests.support.nats_servers import ConfiguredNats, operator_and_creds, users_for
from tests.support.server_versions import needs_nats
from tests.support.waiting import until
from tests.support.yard import ALL_PUBLISHED, Yard


@pytest.mark.parametrize(
    ("storage", "mib"),
    [
        ({"disk_storage": 512 * limits.MIB}, 440),
        ({"disk_max_stream_bytes": 256 * limits.MIB}, 220),
    ],
)
async def test_the_stream_fits_itself_into_an_account_with_limits(
    storage, mib, database_url, tmp_path, monkeypatch, caplog
):
    config, creds = operator_and_creds(max_bytes_required=True, mem_storage=0, payload=1_000_000, **storage)
    (tmp_path / "creds").write_text(creds, newline="\r\n")
    monkeypatch.setenv("JOBYARD_NATS_CREDS", str(tmp_path / "creds"))
    with ConfiguredNats(tmp_path / "nats", config) as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            await yard.start_services()
            await shop.echo.enqueue()
            await until(lambda: yard.sql(ALL_PUBLISHED))
            stream = await (await yard.bus.client()).jetstream().stream_info(STREAM)
            assert (stream.config.max_bytes, stream.state.messages > 0) == (mib * limits.MIB, True)
            assert f"so it keeps {mib} MiB" in caplog.text


async def test_an_account_that_could_not_carry_a_full_message_is_not_used(tmp_path, monkeypatch):
    config, creds = operator_and_creds(payload=512 * limits.KIB)
    (tmp_path / "creds").write_text(creds)
    monkeypatch.setenv("JOBYARD_NATS_CREDS", str(tmp_path / "creds"))
    with ConfiguredNats(tmp_path / "nats", config) as server:
        async with Bus(server.url, "test") as bus:
            await until(lambda: bus.trouble or bus.connected)
            with pytest.raises(Unavailable, match="max_payload is 524,288 bytes"):
                await bus.request("jobyard.scheduler.shop.enqueue", b"", bool, patience=0.1)


@needs_nats(2, 11)
async def test_a_server_that_wants_tls_before_its_greeting_works(database_url, tmp_path, monkeypatch):
    class Server(ConfiguredNats):
        def _answers(self):
            return "Server is ready" in self.log.read_text()

    authority, pem = trustme.CA(), str(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    monkeypatch.setenv("JOBYARD_NATS_CA", str(tmp_path / "ca.pem"))
    tls = {"cert_file": pem, "key_file": pem, "timeout": 10, "handshake_first": True}
    with Server(tmp_path / "nats", f"tls: {json.dumps(tls)}") as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            await yard.start_services()
            await yard.executor()
            assert await (await shop.add.enqueue(2)).result(30) == 3
            await until(lambda: yard.sql(ALL_PUBLISHED))

            server.stop()
            server.config = server.config.replace("true", "false")
            server.start()
            assert await (await shop.add.enqueue(3)).result(30) == 4
            await until(lambda: yard.sql(ALL_PUBLISHED))


@needs_nats(2, 14)
async def test_a_reader_of_the_stream_can_acknowledge_in_the_longer_form(database_url, tmp_path, monkeypatch):
    config = f"feature_flags {{ js_ack_fc_v2: true }}\n{users_for('--subscriber=billing=shop')}"
    with ConfiguredNats(tmp_path / "nats", config) as server:
        async with Yard(database_url, server, tmp_path, monkeypatch) as yard:
            await yard.start_services()
            await shop.echo.enqueue()
            assert await yard.events()
            async with await nats.connect(server.url_of("billing-subscriber")) as client:
                jetstream = client.jetstream()
                await jetstream.add_consumer(STREAM, name="billing", filter_subject="jobyard.events.shop.>")
                reader = await jetstream.pull_subscribe_bind("billing", STREAM)
                [message] = await reader.fetch(1, timeout=10)
                assert message.reply.split(".")[4:6] == [STREAM, "billing"]
                await message.ack_sync(10)
                assert (await reader.consumer_info()).num_ack_pending == 0
                assert "Violation" not in server.log.read_text()

                # In the shorter form, this would ask for the next event of the consumer `audit`.
                await client.publish(f"$JS.ACK.{STREAM}.audit.{STREAM}.billing.1.1.1", b"+NXT", "_INBOX.a")
                await until(lambda: "Violation" in server.log.read_text())
