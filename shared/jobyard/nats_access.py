"""How a process gets into NATS: addresses, TLS and credentials. No message shows a variable's value."""

import base64
import os
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv6Address
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from jobyard.errors import Invalid

CA, CERT, KEY, CREDS = FILE_VARIABLES = (
    "JOBYARD_NATS_CA",
    "JOBYARD_NATS_CERT",
    "JOBYARD_NATS_KEY",
    "JOBYARD_NATS_CREDS",
)

_CREDS_FILE = re.compile(
    rb"BEGIN NATS USER JWT-+\s+([\w.=-]+)\s.*BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s", re.DOTALL
)


@dataclass(frozen=True)
class Address:
    """One server of JOBYARD_NATS_URL."""

    host: str
    port: int
    tls: bool
    user: str | None
    password: str | None = field(repr=False)
    token: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        with suppress(ValueError):
            parts = urlsplit(url.strip())
            # What follows the host is the rest of a password with a character that was not escaped.
            is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment)
            # The resolver would raise for a name like "a..b" at every try.
            host = (parts.hostname or "").encode("idna").decode()
            is_host = IPv6Address(host) if ":" in host else re.fullmatch(r"[\w.-]+", host)
            if parts.scheme in ("nats", "tls") and is_host and parts.port != 0 and is_bare:
                user, password = (text and unquote(text) for text in (parts.username, parts.password))
                login = (None, None, user) if password is None else (user, password, None)
                return cls(host, parts.port or 4222, parts.scheme == "tls", *login)
        raise Invalid("JOBYARD_NATS_URL is malformed: write it like nats://user:password@host:4222")

    @property
    def url(self) -> str:
        """Without its secrets."""
        return f"nats://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


@dataclass(frozen=True)
class Creds:
    """A user's JWT and key. nats-py's own reader never returns from a file that lacks the JWT."""

    jwt: bytes = field(repr=False)
    seed: bytes = field(repr=False)

    def sign(self, nonce: str) -> bytes:
        # Only those who sign pay for loading the cryptography.
        import nkeys  # type: ignore[import-untyped]

        return base64.b64encode(nkeys.from_seed(self.seed).sign(nonce.encode()))


class Access:
    """The files are read for each connection, so a renewed certificate or credential needs no restart."""

    def __init__(self, url: str) -> None:
        self.addresses = [Address.parse(each) for each in url.split(",")]
        self._files = {name: Path(path).absolute() for name in FILE_VARIABLES if (path := os.getenv(name))}
        if KEY in self._files and CERT not in self._files:
            raise Invalid(f"{KEY} is set without {CERT}: set both")
        if CREDS in self._files and any(each.password or each.token for each in self.addresses):
            raise Invalid(f"{CREDS} is set, and JOBYARD_NATS_URL holds credentials too: keep one of them")
        self._tls_first: dict[Address | None, bool] = {None: False}
        """For each server that has been tried, and under None for the others."""
        self.tls(self.addresses[0])
        self.creds()

    def tls(self, address: Address) -> ssl.SSLContext | None:
        """None unless TLS was asked for. If it was, a server that does not offer it is never used."""
        files = self._files
        if not self._wants_tls(address):
            return None
        for name in files.keys() - {CREDS}:
            self._read(name)
        try:
            context = ssl.create_default_context(cafile=files.get(CA))
        except OSError:
            raise Invalid(f"{CA} is malformed: name a file of certificates in PEM") from None
        if CERT in files:
            try:
                # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
                context.load_cert_chain(files[CERT], files.get(KEY), password="")
            except OSError:
                raise Invalid(
                    f"{CERT} and {KEY} are malformed: name a certificate and its unencrypted key, in PEM"
                ) from None
        return context

    def is_tls_first(self, address: Address) -> bool:
        """Whether to begin TLS before the server's greeting, as its option `handshake_first` demands."""
        return self._tls_first.setdefault(address, self._tls_first[None] and self._wants_tls(address))

    def suspects_other_handshake(self, address: Address, error: Exception) -> bool:
        """Such a server says nothing, so only trying finds out."""
        is_silence = isinstance(error, TimeoutError | ConnectionResetError) or "empty response" in str(error)
        is_no_tls = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLCertVerificationError)
        return self._wants_tls(address) and (is_silence or (is_no_tls and self.is_tls_first(address)))

    def change_handshake(self, address: Address) -> None:
        self._tls_first[address] = self._tls_first[None] = not self.is_tls_first(address)

    def _wants_tls(self, address: Address) -> bool:
        return address.tls or CA in self._files or CERT in self._files

    def creds(self) -> Creds | None:
        if CREDS not in self._files:
            return None
        if found := _CREDS_FILE.search(self._read(CREDS)):
            return Creds(*found.groups())
        raise Invalid(f"{CREDS} is malformed: name a .creds file, which holds a user's JWT and seed")

    def _read(self, name: str) -> bytes:
        try:
            return self._files[name].read_bytes()
        except OSError as error:
            raise Invalid(f"{name} must name a file that can be read: {error.strerror}") from None
