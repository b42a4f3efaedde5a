"""The API's tokens and the dashboard's sessions. Only their hashes cross NATS or reach the database."""

import hashlib
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from jobyard.errors import Invalid
from jobyard.mail_addresses import check_address
from jobyard.messages.changes import Perishable
from jobyard.messages.fields import Identity, Strict, Text, Time, check_time
from jobyard.names import Name

Role = Literal["user", "viewer", "operator", "admin"]

FIRST_ADMIN = "admin"
"""The name of the token in `JOBYARD_ADMIN_TOKEN`."""


def token_hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()


class NewToken(Strict, kw_only=True):
    """Without `apps` or `tenants`, a token holds for all of them."""

    name: Text
    role: Role
    apps: Annotated[list[Name], Meta(min_length=1, max_length=1000)] | None = None
    tenants: Annotated[list[Text], Meta(min_length=1, max_length=1000)] | None = None
    email: Text | None = None
    expires_at: Time | None = None

    def __post_init__(self) -> None:
        if self.name in (".", ".."):
            raise Invalid(f'name: "{self.name}" cannot be part of a URL, so the token could not be revoked')
        check_time("expires_at", self.expires_at)
        if self.email:
            check_address("email", self.email)


class NewTokenQuery(Strict, kw_only=True):
    known_apps: Annotated[bool, Meta(description="Refuse any app that has not been declared yet")] = False


class Token(Struct, kw_only=True):
    name: str
    role: Role
    apps: list[str] | None = None
    tenants: list[str] | None = None
    email: str | None = None
    expires_at: datetime | None = None
    created_at: datetime | None = None


class IssuedToken(Token, kw_only=True):
    token: Annotated[str, Meta(description="The secret. It is shown this once.")]
    warnings: list[str] = []


class CreateToken(Perishable, kw_only=True):
    by: Identity
    token: NewToken
    hash: Text


class RevokeToken(Strict, kw_only=True):
    by: Identity
    name: Text
    hash: Text
    key: Annotated[Text | None, Meta(description="A repeat with the same one does nothing more")] = None


class BeginSession(Perishable, kw_only=True):
    hash: Text
    token_hash: Text
    replaces: Annotated[Text | None, Meta(description="The browser's earlier session, which ends")] = None


class EndSession(Strict, kw_only=True):
    hash: Text
