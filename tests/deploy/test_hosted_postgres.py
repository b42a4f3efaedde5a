"""PostgreSQL as hosts offer it: their URLs, their proxies, and a role with few rights."""

import asyncio
import socket
from urllib.parse import quote, urlsplit

import asyncpg
import pytest
import trustme

from jobyard.errors import Unavailable
from jobyard_cli.dev.postgres import LocalPostgres
from jobyard_server.database.pool import Database
from jobyard_server.runtime import environment
from jobyard_server.schema.migrate import migrate_when_reachable
from tests.deploy.postgres_tls import require_tls
from tests.support import shop
from tests.support.proxy import Proxy
from tests.support.roles import owned_database


class OwnKeyProxy(Proxy):
    """As Neon's does, it gives each client a session, and greets it with a key of its own."""

    async def _carry(self, link, reader, writer):
        class Rewritten:
            async def read(self, most):
                before, key, after = (await reader.read(most)).partition(b"K\0\0\0\x0c")
                return before + key + (key and b"\0\0\0\1own!") + after[8:]

        await super()._carry(link, Rewritten(), writer)


async def test_a_url_works_as_its_host_prints_it(tmp_path, monkeypatch):
    authority, ours, theirs = trustme.CA(), tmp_path / "ours.pem", tmp_path / "theirs.pem"
    authority.cert_pem.write_to_path(ours)
    trustme.CA().cert_pem.write_to_path(theirs)
    monkeypatch.setenv("SSL_CERT_FILE", str(ours))

    async def connect(url):
        monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
        database = Database(environment.database_url(), "test")
        connection = await database.connect()
        try:
            assert await connection.fetchval("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
            link = connection._transport.get_extra_info("socket")
            return database.pooled, link.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL)
        finally:
            await connection.close()

    with LocalPostgres(tmp_path / "postgres") as server:
        await asyncio.to_thread(require_tls, server, authority.issue_cert("127.0.0.1"))
        neon = f"{server.url}?sslmode=require&channel_binding=require"
        for query in (
            "sslmode=require&channel_binding=require&connect_timeout=10&options=-c%20work_mem%3D8MB",
            "sslmode=require&supa=base-pooler.x",
            f"sslmode=verify-full&sslrootcert={quote(str(ours))}&gssencmode=disable",
            "sslrootcert=system",
            "ssl=true",
        ):
            assert not (await connect(f"{server.url}?{query}"))[0]
        assert await connect(f"{neon}&pgbouncer=true&keepalives=1&keepalives_interval=7") == (True, 7)

        with pytest.raises(Unavailable, match="Hostname mismatch"):
            await connect(neon.replace("127.0.0.1", "localhost"))
        monkeypatch.setenv("SSL_CERT_FILE", str(theirs))
        for url in (neon, f"{server.url}?sslrootcert=system"):
            with pytest.raises(Unavailable, match=r"is not trusted.*as sslrootcert"):
                await connect(url)
        await connect(f"{neon}&sslrootcert={ours}")


async def test_the_socket_of_cloud_sqls_proxy_works(database_url, machine, monkeypatch):
    server, folder = urlsplit(database_url), machine / "project:region:instance"
    folder.mkdir()
    proxy = Proxy(lambda: [server.port])
    async with proxy, await asyncio.start_unix_server(proxy._serve, folder / ".s.PGSQL.5432"):
        url = (
            f"postgresql://{server.username}:{server.password}@{server.path}?host={folder}&keepalives_idle=9"
        )
        monkeypatch.setenv("JOBYARD_DATABASE_URL", url)
        connection = await Database(environment.database_url(), "test").connect()
        assert await connection.fetchval("SELECT current_database()") == server.path[1:]
        await connection.close()


async def test_connect_timeout_is_how_long_a_host_gets(database_url, monkeypatch):
    monkeypatch.setattr("jobyard_server.database.libpq._CONNECT_SECONDS", 1_000)
    port = urlsplit(database_url).port
    async with Proxy(lambda: [port]) as proxy:
        url = database_url.replace(f":{port}/", f":{proxy.port}/")
        with proxy.silence(), pytest.raises(Unavailable, match="does not answer"):
            await Database(f"{url}?connect_timeout=1", "test").connect()


async def test_a_proxy_with_a_key_of_its_own_is_not_taken_for_a_pooler(database_url):
    port = urlsplit(database_url).port
    async with OwnKeyProxy(lambda: [port]) as proxy:
        database = Database(database_url.replace(f":{port}/", f":{proxy.port}/"), "test")
        async with database.connection() as connection:
            assert (connection.get_server_pid(), database.pooled) == (1, False)
            assert await connection.fetchval("SELECT count(*) FROM pg_prepared_statements") > 0
        database.close()


async def test_a_role_that_owns_only_its_database_can_run_everything(postgres, bare_yard):
    yard = bare_yard
    yard.database_url = await yard.enter_async_context(owned_database(postgres))
    await migrate_when_reachable(yard.database_url)
    await yard.start_services()
    server, connection = await yard.puppet(), await asyncpg.connect(yard.database_url)
    assert await connection.fetchval("SHOW is_superuser") == "off"
    by_sql = await connection.fetchval("SELECT jobyard.enqueue('shop', 'echo')")
    await connection.close()
    await server.run()
    job = await shop.echo.enqueue()
    await server.run()
    await yard.override("types/add", attempts=2)
    await yard.count()
    completed = await yard.get("/jobs", app="shop", state="completed")
    assert {each["id"] for each in completed["items"]} == {by_sql, job.id}
    assert len(await yard.events("jobyard.events.shop.job.echo.completed")) == 2
