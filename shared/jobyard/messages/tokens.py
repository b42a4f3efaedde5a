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

_WEEK_SECONDS = 7 * 24 * 3600

FIRST_ADMIN = "admin"
"""The name of the token in `JOBYARD_ADMIN_TOKEN`."""

PERSON_PREFIX = "sso:"
"""Begins the name of a person who came by single sign-on, and that of no new token."""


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
        if self.name.startswith(PERSON_PREFIX):
            raise Invalid(f'name: those that begin with "{PERSON_PREFIX}" are for people: choose another')
        check_time("expires_at", self.expires_at)
        if self.email:
            check_address("email", self.email)


class NewTokenQuery(Strict, kw_only=True):
    known_apps: Annotated[bool, Meta(description="Refuse any app that has not been declared yet")] = False


MadeBy = Annotated[
    Text | None,
    Meta(description="The person from single sign-on who made it, directly or with another token"),
]


class Token(Struct, kw_only=True):
    name: str
    role: Role
    apps: list[str] | None = None
    tenants: list[str] | None = None
    email: str | None = None
    expires_at: datetime | None = None
    created_at: datetime | None = None
    made_by: MadeBy = None


class IssuedToken(Token, kw_only=True):
    token: Annotated[str, Meta(description="The secret. It is shown this once.")]
    warnings: list[str] = []


class CreateToken(Perishable, kw_only=True):
    by: Identity
    token: NewToken
    hash: Text
    made_by: MadeBy = None


class RevokeToken(Strict, kw_only=True):
    by: Identity
    name: Text
    hash: Text
    key: Annotated[Text | None, Meta(description="A repeat with the same one does nothing more")] = None


class Person(Strict, kw_only=True):
    """Someone for whom the provider of single sign-on has vouched."""

    name: Text
    subject: Annotated[Text, Meta(description="The provider's own id for them")]
    groups: Annotated[list[Text], Meta(description="Only those that give access")]


class BeginSession(Perishable, kw_only=True):
    """For either a token or a person."""

    hash: Text
    token_hash: Text | None = None
    person: Person | None = None
    seconds: Annotated[int, Meta(ge=1, le=_WEEK_SECONDS, description="How long it lasts")] = _WEEK_SECONDS
    replaces: Annotated[Text | None, Meta(description="The browser's earlier session, which ends")] = None

    def __post_init__(self) -> None:
        if (self.token_hash is None) == (self.person is None):
            raise Invalid("give either token_hash or person")


class EndSession(Strict, kw_only=True):
    hash: Text
