"""Checks PostgreSQL, over a connection such as the services make."""

import time
from datetime import datetime
from ipaddress import ip_address
from ssl import CERT_REQUIRED

from asyncpg import Connection, Record

from jobyard.errors import Unavailable
from jobyard_cli.dev.programs import OLDEST_POSTGRES
from jobyard_cli.doctor.findings import Check, Finding, clock, fail, not_yet, note, ok, warn
from jobyard_server.database.check import HAS_ALL_RIGHTS
from jobyard_server.database.pool import Database
from jobyard_server.runtime import environment
from jobyard_server.schema.version import MIGRATIONS, schema_version

CONNECTIONS_OF_A_REPLICA = 12

_FACTS = """
    SELECT quote_ident(current_user) AS role, quote_ident(datname) AS database,
        current_setting('server_version_num')::int / 10000 AS major,
        split_part(current_setting('server_version'), ' ', 1) AS version,
        current_setting('server_encoding') AS encoding,
        current_setting('transaction_read_only')::bool AS is_read_only,
        current_setting('fsync')::bool AS syncs,
        least(
            current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int,
            CASE WHEN NOT rolsuper THEN least(nullif(rolconnlimit, -1), nullif(datconnlimit, -1)) END
        ) AS most_connections,
        n.oid IS NOT NULL AS has_schema,
        coalesce(has_schema_privilege(n.oid, 'USAGE'), true) AS may_use_schema,
        coalesce(has_schema_privilege(n.oid, 'CREATE'), has_database_privilege(d.oid, 'CREATE'))
            AS may_create,
        NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND NOT pg_has_role(relowner, 'USAGE'))
            AS owns_tables
    FROM pg_database d JOIN pg_roles ON rolname = current_user LEFT JOIN pg_namespace n ON nspname = 'jobyard'
    WHERE datname = current_database()
"""


async def check_postgres(*, must_run: bool) -> Check:
    database = Database(environment.database_url(), "jobyard doctor", patience=None)
    try:
        connection = await database.connect()
    except Unavailable as error:
        yield fail(str(error), _way_in(str(error)))
        return
    try:
        [facts] = await connection.fetch(_FACTS)
        through = ", through a pooler" if database.pooled else ""
        yield ok(f"connected to the database {facts['database']} as {facts['role']}{through}")
        yield _encryption(connection)
        for finding in _server(facts, is_pooled=database.pooled):
            yield finding
        asked_at = time.time()
        now: datetime = await connection.fetchval("SELECT clock_timestamp()")
        yield clock(now.timestamp(), asked_at, time.time())
        async for finding in _schema(connection, facts, must_run=must_run):
            yield finding
    finally:
        connection.terminate()


def _way_in(trouble: str) -> str:
    if "cannot be reached" in trouble:
        return "check that it runs, the host, port and sslmode in JOBYARD_DATABASE_URL, and any firewall"
    if "too many" in trouble or "slots are reserved" in trouble:
        return "raise max_connections or the role's CONNECTION LIMIT, or put PgBouncer in front"
    if "refuses" in trouble:
        return "check the user, password and database in JOBYARD_DATABASE_URL, and whom the server lets in"
    return ""


def _encryption(connection: Connection) -> Finding:
    link = connection._transport  # type: ignore[attr-defined]
    tls, peer = link.get_extra_info("ssl_object"), link.get_extra_info("peername")
    if not tls:
        words = "the connection is not encrypted"
    elif tls.context.verify_mode != CERT_REQUIRED:
        words = "the server's certificate is not checked"
    elif not tls.context.check_hostname:
        words = "the name in the server's certificate is not checked"
    else:
        return ok("the connection is encrypted, and the server's certificate is checked")
    if not isinstance(peer, tuple) or ip_address(peer[0]).is_loopback:
        return note(f"{words}, but it stays on this machine")
    return warn(words, "add sslmode=verify-full and sslrootcert to JOBYARD_DATABASE_URL")


def _server(facts: Record, *, is_pooled: bool) -> list[Finding]:
    version, most = f"version {facts['version']}", facts["most_connections"]
    is_recent = facts["major"] >= OLDEST_POSTGRES
    found = [ok(version) if is_recent else fail(version, f"upgrade to PostgreSQL {OLDEST_POSTGRES} or later")]
    if facts["encoding"] != "UTF8":
        found.append(fail(f"the encoding is {facts['encoding']}", "make a database with ENCODING 'UTF8'"))
    if facts["is_read_only"]:
        remedy = "use the primary's address, and turn default_transaction_read_only off"
        found.append(fail("the database is read-only", remedy))
    if not facts["syncs"]:
        remedy = "turn it on, unless your host keeps commits safe in another way, as Neon does"
        found.append(warn("fsync is off, so a power cut can lose accepted jobs", remedy))
    if not is_pooled and most < 3 * CONNECTIONS_OF_A_REPLICA:
        words = (
            f"it allows {most} connections, and each service's replica may open {CONNECTIONS_OF_A_REPLICA}"
        )
        found.append(warn(words, "raise max_connections or the CONNECTION LIMIT, or put PgBouncer in front"))
    return found


async def _schema(connection: Connection, facts: Record, *, must_run: bool) -> Check:
    role = facts["role"]
    if not (facts["may_use_schema"] and (not facts["has_schema"] or await _has_rights(connection))):
        remedy = f"use the role that ran `jobyard migrate`, or run: GRANT that_role TO {role}"
        yield fail("the role lacks rights in the schema jobyard", remedy)
        return
    version, needed = await schema_version(connection), len(MIGRATIONS)
    if not version and not facts["may_create"]:
        where = "SCHEMA jobyard" if facts["has_schema"] else f"DATABASE {facts['database']}"
        yield fail("the role may not make Jobyard's tables", f"run: GRANT CREATE ON {where} TO {role}")
    elif not (facts["owns_tables"] and facts["may_create"]):
        yield warn("the role can use the schema, but not upgrade it", "run `jobyard migrate` as its owner")
    else:
        yield ok("the role has the rights that it needs")
    if not version:
        yield not_yet("there are no tables yet", "run `jobyard migrate`", must_run=must_run)
    elif version == needed:
        yield ok(f"the schema is at version {version}")
    else:
        remedy = "run `jobyard migrate`" if version < needed else "upgrade Jobyard"
        yield fail(f"the schema is at version {version}, and this Jobyard needs {needed}", remedy)


async def _has_rights(connection: Connection) -> bool:
    """An empty schema gives NULL."""
    return await connection.fetchval(HAS_ALL_RIGHTS) is not False
