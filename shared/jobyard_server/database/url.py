"""Checks a PostgreSQL URL, whose faults asyncpg would report only on connecting, quoting parts of it."""

import os
import re
import ssl
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from jobyard.errors import Invalid
from jobyard.names import unknown
from jobyard_server.database import libpq
from jobyard_server.database.hosts import split_url
from jobyard_server.database.libpq import URL, setting, target_of

EXAMPLE = "postgresql://user:password@host/database"

_PARAMETERS = (
    *("host", "port", "dbname", "database", "user", "password", "passfile", "service"),
    *("sslmode", "sslrootcert", "sslcrl", "sslcert", "sslkey", "sslpassword", "sslnegotiation"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "krbsrvname", "gsslib"),
    *("target_session_attrs", "application_name", "options"),
    *libpq.PARAMETERS,
)
_ADDRESS = re.compile(r"/.*|(?:\[[^\]]+\]|[^:\[\]]*)(?::(?P<port>[0-9]{0,5}))?")
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_OPTIONAL = (None, "disable", "allow", "prefer")
_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
_CHOICES = {
    "ssl_min_protocol_version": _VERSIONS,
    "ssl_max_protocol_version": _VERSIONS,
    "sslmode": _MODES,
    "sslnegotiation": ("postgres", "direct"),
    "target_session_attrs": ("any", "primary", "standby", "prefer-standby", "read-write", "read-only"),
}


def check(url: str) -> None:
    try:
        parameters = _parameters(url)
    except ValueError:
        raise Invalid(
            f"{URL} is malformed: write it like {EXAMPLE}, with the password percent-encoded"
        ) from None
    for name in parameters:
        if name not in _PARAMETERS:
            raise Invalid(f"{URL}: {unknown('parameter', name, _PARAMETERS)}")
    for name, choices in _CHOICES.items():
        source, value = setting(parameters, name)
        if value is not None and value not in choices:
            raise Invalid(f"{source} must be one of {', '.join(choices)}")
    if not re.fullmatch(r"([0-9]{1,5}(,[0-9]{1,5})*)?", os.environ.get("PGPORT", "")):
        raise Invalid("PGPORT is malformed: give a port's number")
    _check_hosts(url, parameters)
    _check_tls(_parameters(target_of(url).url))


def _parameters(url: str) -> dict[str, str]:
    parts = split_url(url)
    parameters = dict(parse_qsl(parts.query, strict_parsing=True))
    if not url.startswith(("postgres://", "postgresql://")) or parts.netloc.count("@") > 1:
        raise ValueError
    # An @ further on shows that a character of the password was taken for a separator.
    unknown_parameters = [f"{name}={value}" for name, value in parameters.items() if name not in _PARAMETERS]
    if any("@" in text for text in (parts.path, parts.fragment, *unknown_parameters)):
        raise ValueError
    if "\0" in unquote(url):
        raise ValueError
    ports = [f":{port}" for port in _listed(parameters.get("port"))]
    for address in (*_listed(_hosts_in(url)), *_listed(parameters.get("host")), *ports):
        found = _ADDRESS.fullmatch(address)
        if not (address and found and 0 < int(found["port"] or 5432) < 2**16) or address == ":":
            raise ValueError
    return parameters


def _hosts_in(url: str) -> str:
    return split_url(url).netloc.rpartition("@")[2]


def _listed(text: str | None) -> list[str]:
    return text.split(",") if text else []


def _check_hosts(url: str, parameters: dict[str, str]) -> None:
    if _hosts_in(url) and (ignored := sorted(parameters.keys() & {"host", "port"})):
        raise Invalid(
            f"{URL}: the parameter {ignored[0]} would be ignored: write it before the path, as host:5432"
        )
    source, ports = setting(parameters, "port")
    hosts = _hosts_in(url) or setting(parameters, "host")[1]
    if 1 < len(_listed(ports)) != len(_listed(hosts)):
        raise Invalid(f"{source} must give one port, or one for each host")


def _check_tls(parameters: dict[str, str]) -> None:
    mode_source, mode = setting(parameters, "sslmode")
    root_source, root = setting(parameters, "sslrootcert")
    negotiation_source, negotiation = setting(parameters, "sslnegotiation")
    if negotiation == "direct" and mode in _OPTIONAL:
        raise Invalid(f"{negotiation_source} is direct, which needs sslmode=verify-full in {URL}")
    if mode == "disable":
        return
    if root and mode in _OPTIONAL:
        raise Invalid(f"{root_source} would be ignored: add sslmode=verify-full to {URL}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if root or mode in ("verify-ca", "verify-full"):
        try:
            context.load_verify_locations(root or Path("~/.postgresql/root.crt").expanduser())
        except (OSError, RuntimeError):
            raise Invalid(
                f"{root_source} is not a readable file of certificates"
                if root
                else f"{mode_source} is {mode}, which needs the CA's file: give sslrootcert or PGSSLROOTCERT,"
                ' as a path or, for a public authority, as "system"'
            ) from None
    revoked_source, revoked = setting(parameters, "sslcrl")
    if revoked and mode not in _OPTIONAL:
        try:
            context.load_verify_locations(revoked)
        except OSError:
            raise Invalid(f"{revoked_source} is not a readable list of revoked certificates") from None
    certificate_source, certificate = setting(parameters, "sslcert")
    if certificate:
        key = setting(parameters, "sslkey")[1] or None
        try:
            context.load_cert_chain(certificate, key, lambda: parameters.get("sslpassword", ""))
        except OSError:
            raise Invalid(
                f"{certificate_source} is not a readable certificate with its key in sslkey or PGSSLKEY"
            ) from None
