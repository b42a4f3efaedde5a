"""What is wrong with PostgreSQL, in plain words, and for how long that holds."""

import logging
import ssl
import time
from typing import NamedTuple

import asyncpg

from jobyard.errors import Unavailable

log = logging.getLogger(__name__)

# So that a disk with a few pages to spare does not count as mended between two failures.
_QUIET_SECONDS = 2


class Trouble(NamedTuple):
    words: str
    is_partial: bool = False
    """Reads or open connections may work meanwhile, so their success does not show that it is over."""


DISK_FULL = Trouble("PostgreSQL's disk is full", True)
READ_ONLY = Trouble("PostgreSQL is read-only: it is a standby, or default_transaction_read_only is on", True)
NO_RIGHTS = Trouble("PostgreSQL denies Jobyard's role a right that it needs in the schema jobyard", True)

# Failures of the link or the server, which a later try may not meet.
OUTAGES = (
    OSError,
    TimeoutError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.PostgresSystemError,
    asyncpg.TransactionRollbackError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InvalidCachedStatementError,
)
_BY_ERROR: dict[type[Exception], Trouble] = {
    asyncpg.DiskFullError: DISK_FULL,
    asyncpg.ReadOnlySQLTransactionError: READ_ONLY,
    asyncpg.TargetServerAttributeNotMatched: READ_ONLY,
    asyncpg.InsufficientPrivilegeError: NO_RIGHTS,
}
_LINK_ERRORS = (
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
)


def trouble_in_use(error: Exception) -> Trouble:
    """The error's own text stays out, because it may quote a job's arguments."""
    if isinstance(error, asyncpg.PostgresError) and not isinstance(error, _LINK_ERRORS):
        return _BY_ERROR.get(type(error)) or Trouble(f"PostgreSQL failed a statement: {type(error).__name__}")
    cause = "it does not answer" if isinstance(error, TimeoutError) else "the connection was lost"
    return _BY_ERROR.get(type(error)) or Trouble(f"PostgreSQL cannot be reached: {cause}")


def trouble_connecting(error: Exception) -> Trouble:
    # A new session may have to write a cache. PostgreSQL 15 does not say why that failed.
    if isinstance(error, asyncpg.DiskFullError) or str(error) == "could not write init file":
        return DISK_FULL
    if isinstance(error, asyncpg.PostgresError) and not isinstance(error, _LINK_ERRORS):
        # Such as too many connections, or a wrong password. PostgreSQL's own words say it well.
        return Trouble(f"PostgreSQL refuses the connection: {error.args[0]}", True)
    if isinstance(error, ssl.SSLCertVerificationError):
        return Trouble(
            f"the certificate of PostgreSQL is not trusted ({error.verify_message.rstrip('.')}): in"
            " JOBYARD_DATABASE_URL, use the host that it names, and give its CA's file as sslrootcert"
        )
    cause = getattr(error, "strerror", None) or str(error) or "it does not answer"
    return _BY_ERROR.get(type(error)) or Trouble(f"PostgreSQL cannot be reached: {cause}")


def of_all_hosts(troubles: list[Trouble]) -> Trouble:
    if len(troubles) == 1:
        return troubles[0]
    words = "; ".join(f"host {number}: {each.words}" for number, each in enumerate(troubles, 1))
    return Trouble(words, any(each.is_partial for each in troubles))


class Health:
    """It logs each cause once, and the end once, however failures and successes alternate meanwhile."""

    def __init__(self) -> None:
        self.complaint: str | None = "PostgreSQL has not answered yet"
        """The latest cause, until all works again."""
        self.troubles: set[Trouble] = set()
        """All that it has met since then."""
        self._failed_at = 0.0

    @property
    def needs_check(self) -> bool:
        return any(each.is_partial for each in self.troubles)

    def failed(self, trouble: Trouble) -> Unavailable:
        if trouble not in self.troubles:
            log.warning("%s", trouble.words)
        self.troubles.add(trouble)
        self.complaint, self._failed_at = trouble.words, time.monotonic()
        return Unavailable(trouble.words)

    def worked(self, *, was_check: bool = False) -> None:
        if self.complaint is None:
            return
        if self.needs_check and not (was_check and time.monotonic() - self._failed_at > _QUIET_SECONDS):
            return
        if self.troubles:
            log.info("PostgreSQL works again")
        self.complaint = None
        self.troubles.clear()
