"""Who is calling, and what lies within their token's scope. Every route asks here."""

import hmac
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from asyncpg import Record
from msgspec import structs

from jobyard.errors import Forbidden, NotFound, Unauthorized
from jobyard.messages.changes import Pause
from jobyard.messages.codec import convert
from jobyard.messages.jobs import NewJob, Origin
from jobyard.messages.settings import SYSTEM
from jobyard.messages.tokens import FIRST_ADMIN, Role, Token, token_hash
from jobyard.names import quoted
from jobyard_overview.sso.grants import Grant, grants_of, listed
from jobyard_overview.sso.settings import SsoSettings
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined, Task, Tenant
from jobyard_server.database.pool import Database
from jobyard_server.filters import Where

ANYONE: tuple[Role, ...] = ("user", "viewer", "operator", "admin")
WRITERS: tuple[Role, ...] = ("user", "operator", "admin")
READERS: tuple[Role, ...] = ("viewer", "operator", "admin")
OPERATORS: tuple[Role, ...] = ("operator", "admin")
ADMINS: tuple[Role, ...] = ("admin",)

_TRUSTED_SECONDS = 1
_SESSION_ENDED = "the session has ended: sign in again"


@dataclass(frozen=True)
class SignedOn:
    """A person's session. `grant` is the one of their `grants` under which they work now."""

    grant: Grant
    grants: list[Grant]
    time_left: timedelta
    token_lifetime: timedelta


@dataclass(frozen=True)
class Caller:
    token: Token
    """For a person, one that is stored nowhere, with their name and their grant."""
    identify_again: Callable[[], Awaitable["Caller"]] = field(compare=False, repr=False)
    person: SignedOn | None = None

    async def confirm(self) -> None:
        """For a call that lasts. Raises `Unauthorized` once its token or its session has ended."""
        await self.identify_again()

    @property
    def is_admin(self) -> bool:
        return self.token.role == "admin"

    @property
    def sees_all_tenants(self) -> bool:
        """Only then may it see what all tenants' jobs add up to, or what an operator wrote about them."""
        return self.token.tenants is None

    @property
    def origin(self) -> Origin:
        identity = f"http:{self.token.name}"
        return Origin(caller=identity, started_by=identity, admin=self.is_admin)

    def sees_app(self, app: str) -> bool:
        return (self.token.apps is None or app in self.token.apps) and (self.is_admin or app != SYSTEM)

    def sees(self, defined: Defined[Any]) -> bool:
        """Within an app that the caller sees."""
        if not self.is_admin and getattr(defined.settings, "system", False):
            return False
        if not isinstance(defined, Task):
            return True
        is_own = self.token.role != "user" or defined.creator == self.origin.started_by
        return is_own and (self.token.tenants is None or defined.tenant in self.token.tenants)

    def sees_job(self, job: Record | Mapping[str, Any]) -> bool:
        """The same as `jobs`, for a job of an app that the caller sees."""
        is_own = self.token.role != "user" or job["started_by"] == self.origin.started_by
        in_tenants = self.token.tenants is None or job["tenant"] in self.token.tenants
        return is_own and in_tenants and (self.is_admin or not job["system"])

    def pause_of(self, defined: Defined[Any] | Tenant, now: datetime) -> Pause | None:
        """The one in force. Its note may be about any tenant."""
        if not (defined.pause and defined.pause.holds(now)):
            return None
        return defined.pause if self.sees_all_tenants else structs.replace(defined.pause, note=None)

    def check_may_change(self, defined: Defined[Any]) -> None:
        if not self.sees_all_tenants and not isinstance(defined, Task):
            raise Forbidden(f"this holds for every tenant, and your access is limited to {self._tenants}")

    @property
    def _tenants(self) -> str:
        return ", ".join(map(quoted, (self.token.tenants or [])[:5]))

    def jobs(self) -> Where:
        """The jobs that the caller may see."""
        token, where = self.token, self.tenants()
        if token.apps is not None:
            where.one_of("app", token.apps)
        if token.role == "user":
            where.one_of("started_by", [self.origin.started_by])
        if not self.is_admin:
            where.add("NOT system")
        where.scope = str(where)
        return where

    def tenants(self) -> Where:
        """The jobs of the caller's tenants, whether it may see each of them or not."""
        return Where() if self.token.tenants is None else Where().one_of("tenant", self.token.tenants)

    def totals(self) -> Where:
        """The rows of the totals that count those jobs, each job once. A user has none."""
        return self.jobs() if self.token.tenants else self.jobs().add("tenant = ''")

    def tenant_meant(self, named: str | None) -> str | None:
        """A token for one tenant need not name it."""
        if (tenants := self.token.tenants) is None or named in tenants:
            return named
        if named is None and len(tenants) == 1:
            return tenants[0]
        raise NotFound(f"tenant: your access is limited to {self._tenants}")

    def claim_tenant(self, job: NewJob) -> None:
        job.tenant = self.tenant_meant(job.tenant)

    def may_hold_up(self, catalog: Catalog, queue: str | None) -> bool:
        """Whether it may put a job into this queue, or pause one there, for which later jobs wait."""
        is_shared = queue in catalog.queues and not catalog.has_lanes_per_tenant(queue or "")
        return self.sees_all_tenants or not is_shared

    def check_may_hold_up(self, catalog: Catalog, queue: str | None, doing: str = "enqueue") -> None:
        if queue and not self.may_hold_up(catalog, queue):
            way_out = (
                "its per_tenant setting takes effect when it is next empty"
                if catalog.queues[queue].settings.per_tenant
                else "an admin can give each tenant its own with the queue's setting per_tenant"
            )
            raise Forbidden(
                f"your access is limited to {self._tenants}, so you may not {doing} in queue {queue},"
                f" whose lanes all tenants share: {way_out}"
            )

    def latest_expiry(self) -> datetime | None:
        """For a token that the caller makes. Jobyard is not told when a person leaves, so theirs expire."""
        if self.person:
            return datetime.now(UTC).replace(microsecond=0) + self.person.token_lifetime
        return self.token.expires_at if self.token.made_by else None

    def exceeded_by(self, apps: list[str] | None, tenants: list[str] | None) -> list[str]:
        """In which of `apps` and `tenants` a token with these limits reaches further than the caller's."""
        return [
            field
            for field, own, other in (
                ("apps", self.token.apps, apps),
                ("tenants", self.token.tenants, tenants),
            )
            if own is not None and (other is None or not set(other) <= set(own))
        ]


class Callers:
    """A token that was found is trusted for a second, and never past its expiry."""

    def __init__(self, database: Database, admin_token: str | None, sso: SsoSettings | None = None) -> None:
        self._database, self._sso = database, sso
        self._admin_hash = token_hash(admin_token) if admin_token else ""
        self._known: dict[str, tuple[float, Caller]] = {}

    async def identify(self, secret: str) -> Caller:
        if not secret:
            raise Unauthorized("send a token: Authorization: Bearer TOKEN")
        return await self._identify(token_hash(secret))

    async def identify_session(self, secret: str, choice: str = "") -> Caller:
        """By a browser's cookie. Never cached, so signing out ends it at once on every replica.

        `choice` is the key of the grant that a person would like to work under.
        """
        if not secret:
            raise Unauthorized("sign in first")
        row, again = await self._session(secret), partial(self.identify_session, secret, choice)
        if not row or row["time_left"] <= timedelta():
            raise Unauthorized(_SESSION_ENDED)
        if row["token_hash"]:
            return replace(await self._identify(row["token_hash"]), identify_again=again)
        if not (self._sso and (grants := grants_of(row["groups"], self._sso.rules))):
            raise Unauthorized(_SESSION_ENDED)
        grant, name = next((each for each in grants if each.key == choice), grants[0]), row["person"]
        token = Token(
            name=name, role=grant.role, apps=listed(grant.apps), tenants=listed(grant.tenants), made_by=name
        )
        return Caller(token, again, SignedOn(grant, grants, row["time_left"], self._sso.token_lifetime))

    async def was_a_person(self, secret: str) -> bool:
        """Whether this session, which may have expired, is that of a person who has not signed out."""
        return bool(secret and (row := await self._session(secret)) and row["person"])

    async def _session(self, secret: str) -> Record | None:
        async with self._database.connection() as connection:
            return await connection.fetchrow(
                "SELECT token_hash, person, groups, expires_at - now() AS time_left"
                " FROM jobyard.sessions WHERE hash = $1",
                token_hash(secret),
            )

    async def _identify(self, digest: str) -> Caller:
        now, again = time.monotonic(), partial(self._identify, digest)
        if hmac.compare_digest(digest, self._admin_hash):
            return Caller(Token(name=FIRST_ADMIN, role="admin"), again)
        if (known := self._known.get(digest)) and now < known[0]:
            return known[1]
        self._known.pop(digest, None)
        async with self._database.connection() as connection:
            row = await connection.fetchrow("SELECT *, now() FROM jobyard.tokens WHERE hash = $1", digest)
        if not row:
            raise Unauthorized("the token is unknown, or has been revoked")
        left = (row["expires_at"] - row["now"]).total_seconds() if row["expires_at"] else _TRUSTED_SECONDS
        if left <= 0:
            raise Unauthorized("the token has expired")
        caller = Caller(convert(dict(row), Token), again)
        self._known[digest] = now + min(left, _TRUSTED_SECONDS), caller
        return caller
