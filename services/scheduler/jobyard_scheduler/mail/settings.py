"""The mail server and the sender, from the environment. No message here shows any part of the URL."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.headerregistry import Address
from email.utils import getaddresses
from ipaddress import ip_address
from typing import Literal
from urllib.parse import unquote, urlsplit

from jobyard.errors import Invalid
from jobyard.mail_addresses import is_address

Encryption = Literal["tls", "starttls", "starttls_if_offered", "none"]

_PORTS = {"smtp": 25, "smtps": 465}
_FORM = (
    "write it like smtp://user:password@host:587 or smtps://user:password@host:465,"
    " with any of / ? # % in the password percent-encoded"
)


@dataclass(frozen=True, kw_only=True)
class MailSettings:
    host: str
    port: int
    encryption: Encryption
    trust: ssl.SSLContext
    sender: Address
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)


def mail_settings(variables: Mapping[str, str]) -> MailSettings | None:
    """None if no mail server is set."""
    if not (text := variables.get("JOBYARD_SMTP_URL", "").strip()):
        return None
    try:
        url = urlsplit(text)
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        raise Invalid(f"JOBYARD_SMTP_URL is malformed: {_FORM}") from None
    has_more = url.path not in ("", "/") or url.fragment or " " in host
    if url.scheme not in _PORTS or not host or port == 0 or has_more:
        raise Invalid(f"JOBYARD_SMTP_URL is malformed: {_FORM}")
    if bool(url.username) != bool(url.password):
        raise Invalid(f"JOBYARD_SMTP_URL needs both a user and a password, or neither: {_FORM}")
    return MailSettings(
        host=host,
        port=port or _PORTS[url.scheme],
        encryption=_encryption(url.scheme, host, url.query, logs_in=bool(url.username)),
        trust=_trust(variables.get("JOBYARD_SMTP_CA_FILE") or None),
        sender=_sender(variables.get("JOBYARD_MAIL_FROM", "").strip()),
        username=unquote(url.username) if url.username else None,
        password=unquote(url.password) if url.password else None,
    )


def _encryption(scheme: str, host: str, query: str, *, logs_in: bool) -> Encryption:
    """Across a network STARTTLS is required, because anyone on the way could hide that it is offered."""
    if not query:
        if scheme == "smtps":
            return "tls"
        return "starttls_if_offered" if _is_loopback(host) and not logs_in else "starttls"
    if (scheme, query) != ("smtp", "tls=off"):
        raise Invalid(
            "JOBYARD_SMTP_URL has an unknown option: the only one is ?tls=off, after smtp://host:port"
        )
    if logs_in:
        raise Invalid("JOBYARD_SMTP_URL would send its password in the clear: leave out ?tls=off")
    return "none"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _trust(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise Invalid(
            "JOBYARD_SMTP_CA_FILE cannot be read: give the path of a PEM file of certificates"
        ) from None


def _sender(text: str) -> Address:
    # The parser recurses, once for each colon or bracket.
    found = getaddresses([text]) if len(text) <= 320 else []
    if len(found) != 1 or not is_address(found[0][1]) or not text.isprintable():
        problem = "is malformed" if text else "is not set"
        raise Invalid(
            f"JOBYARD_MAIL_FROM {problem}: write it like jobs@example.com or Jobyard <jobs@example.com>"
        )
    name, address = found[0]
    return Address(name, addr_spec=address)
