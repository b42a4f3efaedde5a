"""The parameters of libpq that asyncpg lacks, and that hosts put into the URLs they print.

asyncpg would send them to PostgreSQL as settings, which refuses the connection.
"""

import os
import re
import socket
import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from jobyard.errors import Invalid

URL = "JOBYARD_DATABASE_URL"

_CONNECT_SECONDS = 5
# Each with its socket option. macOS has another name for the first, and lacks the last.
_TCP_OPTIONS = {
    "keepalives_idle": getattr(socket, "TCP_KEEPIDLE", getattr(socket, "TCP_KEEPALIVE", None)),
    "keepalives_interval": getattr(socket, "TCP_KEEPINTVL", None),
    "keepalives_count": getattr(socket, "TCP_KEEPCNT", None),
    "tcp_user_timeout": getattr(socket, "TCP_USER_TIMEOUT", None),
}
# The highest are those that Linux takes.
_NUMBERS = {
    "connect_timeout": 3600,
    "keepalives": 1,
    "keepalives_idle": 32_767,
    "keepalives_interval": 32_767,
    "keepalives_count": 127,
    "tcp_user_timeout": 2**31 - 1,
}
_VERIFY = "leave it out, and use sslmode=verify-full"
# The values that Jobyard can honour, and what to do about any other.
_CHOICES = {
    "channel_binding": (("disable", "prefer", "require"), "give disable, prefer or require"),
    "gssencmode": (("disable", "prefer"), _VERIFY),
    "require_auth": ((), _VERIFY),
    "sslsni": (("1",), "leave it out, since the host's name is always sent"),
    "sslcompression": (("0",), "leave it out"),
    "ssl": (("true",), "give sslmode instead"),
    "hostaddr": ((), "write the address in place of the host"),
    "pgbouncer": (("true",), "leave it out, since Jobyard finds out by itself"),
}
# The last is a label that Supabase adds for its own statistics.
PARAMETERS = (*_NUMBERS, *_CHOICES, "supa")


class Target(NamedTuple):
    url: str
    """With only the parameters that asyncpg knows."""
    connect_seconds: int
    socket_options: list[tuple[int, int, int]]
    is_pooled: bool
    """Whether the URL says so."""


def setting(parameters: dict[str, str], name: str) -> tuple[str, str | None]:
    """Where a setting comes from, and its value. The URL comes before PostgreSQL's usual variables."""
    if name in parameters:
        return f"{URL}: {name}", parameters[name]
    variable = "PGCONNECT_TIMEOUT" if name == "connect_timeout" else f"PG{name.upper().replace('_', '')}"
    return variable, os.environ.get(variable)


def target_of(url: str) -> Target:
    # The check and asyncpg both read a URL without these.
    url = re.sub(r"[\t\r\n]", "", url)
    address, _, query = url.partition("?")
    given = dict(parse_qsl(query.partition("#")[0]))
    for name, (choices, remedy) in _CHOICES.items():
        source, value = setting(given, name)
        if value and value not in choices:
            raise Invalid(f"{source} asks for what Jobyard cannot do: {remedy}")
    numbers = {name: _number(given, name) for name in _NUMBERS}
    kept = {name: value for name, value in given.items() if name not in PARAMETERS} | _tls(given)
    if kept != given:
        url = f"{address}?{urlencode(kept, quote_via=quote)}"
    seconds = numbers["connect_timeout"] or _CONNECT_SECONDS
    return Target(url, seconds, _socket_options(numbers), "pgbouncer" in given)


def _number(parameters: dict[str, str], name: str) -> int | None:
    source, text = setting(parameters, name)
    if text and not (re.fullmatch(r"[0-9]{1,10}", text) and int(text) <= _NUMBERS[name]):
        raise Invalid(f"{source} must be a whole number from 0 to {_NUMBERS[name]:,}")
    return int(text) if text else None


def _socket_options(numbers: dict[str, int | None]) -> list[tuple[int, int, int]]:
    """As in libpq, keepalives are on unless they are turned off, and 0 is the system's default."""
    options = [(int(socket.SOL_SOCKET), int(socket.SO_KEEPALIVE), int(numbers["keepalives"] != 0))]
    for name, option in _TCP_OPTIONS.items():
        if option is not None and (number := numbers[name]):
            options.append((socket.IPPROTO_TCP, option, number))
    return options


def _tls(parameters: dict[str, str]) -> dict[str, str]:
    """Channel binding keeps out a man in the middle. asyncpg has none, so the certificate must do that."""
    mode_source, mode = setting(parameters, "sslmode")
    root_source, root = setting(parameters, "sslrootcert")
    binding_source, binding = setting(parameters, "channel_binding")
    if "ssl" in parameters and mode in ("disable", "allow", "prefer"):
        raise Invalid(f"{URL}: ssl=true contradicts the sslmode: use sslmode=verify-full alone")
    if binding == "require":
        if mode == "disable":
            raise Invalid(f"{binding_source} is require, which needs TLS: use sslmode=verify-full")
    elif root != "system":
        return {"sslmode": "require"} if "ssl" in parameters and not mode else {}
    elif mode not in (None, "verify-full"):
        # Anybody can get a certificate from a public authority, so only its name shows anything.
        raise Invalid(f"{root_source} is system, so {mode_source} must be verify-full")
    return {"sslmode": "verify-full", "sslrootcert": root if root and root != "system" else _system_roots()}


def _system_roots() -> str:
    paths = ssl.get_default_verify_paths()
    bundles = (Path(paths.capath, name) for name in ("ca-certificates.crt", "ca-bundle.crt") if paths.capath)
    if found := paths.cafile or next((str(each) for each in bundles if each.is_file()), None):
        return found
    raise Invalid(f"{URL} needs the system's authorities: install ca-certificates, or set SSL_CERT_FILE")
