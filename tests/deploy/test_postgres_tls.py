import asyncio
from types import SimpleNamespace

import pytest
import trustme

from jobyard.errors import Unavailable
from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_cli.doctor.findings import findings_of
from jobyard_cli.doctor.postgres import check_postgres
from jobyard_server.database.pool import Database
from jobyard_server.runtime import environment
from tests.deploy.postgres_tls import require_tls


async def test_verify_full_accepts_only_the_right_authority_and_name(tmp_path, monkeypatch):
    authority, ours, theirs = trustme.CA(), tmp_path / "ours.pem", tmp_path / "theirs.pem"
    authority.cert_pem.write_to_path(ours)
    trustme.CA().cert_pem.write_to_path(theirs)

    async def is_encrypted(url):
        monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
        connection = await Database(environment.database_url(), "test").connect()
        try:
            return await connection.fetchval("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
        finally:
            await connection.close()

    async def doctor_warns(url):
        """Of the connection, as if the server were on another machine."""
        monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
        monkeypatch.setattr(
            "jobyard_cli.doctor.postgres.ip_address", lambda _: SimpleNamespace(is_loopback=False)
        )
        connected, encryption, *_ = await findings_of(check_postgres(must_run=False))
        assert connected.level == "ok"
        return encryption.level == "warn" and encryption.words

    with LocalPostgres(tmp_path / "postgres") as server:
        verified = f"{server.url}?sslmode=verify-full&sslrootcert={ours}"
        with pytest.raises(Unavailable, match="rejected SSL upgrade"):
            await is_encrypted(verified)
        assert await doctor_warns(server.url) == "the connection is not encrypted"
        await asyncio.to_thread(require_tls, server, authority.issue_cert("127.0.0.1"))
        assert await is_encrypted(verified)
        assert not await doctor_warns(verified)
        assert (
            await doctor_warns(f"{server.url}?sslmode=require") == "the server's certificate is not checked"
        )
        assert "the name in" in await doctor_warns(verified.replace("verify-full", "verify-ca"))
        with pytest.raises(Unavailable, match="Hostname mismatch"):
            await is_encrypted(verified.replace("127.0.0.1", "localhost"))

        monkeypatch.setenv("PGSSLMODE", "verify-full")
        monkeypatch.setenv("PGSSLROOTCERT", str(ours))
        assert await is_encrypted(server.url)
        monkeypatch.setenv("PGSSLROOTCERT", str(theirs))
        with pytest.raises(Unavailable, match=r"is not trusted.*as sslrootcert") as refusal:
            await is_encrypted(server.url)
        assert server.access.password not in str(refusal.value)
