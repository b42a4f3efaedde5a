"""A database as a host gives one."""

import secrets
from contextlib import asynccontextmanager

import asyncpg

from tests.support.quick_postgres import scram_verifier

PASSWORD = "hunter2"


@asynccontextmanager
async def owned_database(postgres, options=""):
    """The URL of an empty database, with a role of the same name that owns it and has no other right."""
    name, admin = f"owner_{secrets.token_hex(4)}", await asyncpg.connect(postgres.url, database="postgres")
    await admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{scram_verifier(PASSWORD)}'")
    await admin.execute(f"CREATE DATABASE {name} OWNER {name} TEMPLATE template0 {options}")
    try:
        yield f"postgresql://{name}:{PASSWORD}@127.0.0.1:{postgres.access.port}/{name}"
    finally:
        await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await admin.execute(f"DROP ROLE {name}")
        await admin.close()
