"""Spares the tests' PostgreSQL the work that only guards against a power cut or a stolen password file."""

import hashlib
import hmac
from base64 import b64encode

import asyncpg

from jobyard_cli.dev.server import USER


async def make_quick(server):
    connection = await asyncpg.connect(server.url)
    await connection.execute(f"ALTER ROLE {USER} PASSWORD '{scram_verifier(server.access.password)}'")
    for setting in ("fsync", "full_page_writes"):
        await connection.execute(f"ALTER SYSTEM SET {setting} = off")
    await connection.execute("SELECT pg_reload_conf()")
    await connection.close()


def scram_verifier(password):
    """With one iteration. asyncpg does the usual 4,096 in Python, for each new connection."""
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), b"salt", 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (b"salt", stored_key, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(b64encode(part).decode() for part in parts))
