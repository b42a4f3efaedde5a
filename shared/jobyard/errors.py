"""The exceptions that Jobyard raises, and those that handlers raise to it."""

from datetime import UTC, datetime, timedelta
from typing import ClassVar, Literal

ErrorCode = Literal[
    "invalid",
    "too_large",
    "unauthorized",
    "forbidden",
    "not_found",
    "conflict",
    "outdated",
    "full",
    "unavailable",
]


class JobyardError(Exception):
    """The base of them all. Its message names the cause and, where there is one, the way out."""


class Refused(JobyardError):
    """A request that was not carried out. `code` names the kind in messages, `status` over HTTP."""

    code: ClassVar[ErrorCode]
    status: ClassVar[int]


class Invalid(Refused, ValueError):
    """An unknown name or a wrong value. Nothing was stored."""

    code: ClassVar[ErrorCode] = "invalid"
    status = 422


class Malformed(Invalid):
    """A request that cannot be read at all: broken JSON, or a bad query string."""

    status = 400


class TooLarge(Invalid):
    """Input past one of the stated limits. Nothing was stored."""

    code = "too_large"
    status = 413


class Unauthorized(Refused):
    """The token or the credentials are missing, wrong, expired or revoked."""

    code = "unauthorized"
    status = 401


class Forbidden(Refused):
    """The caller may not do this."""

    code = "forbidden"
    status = 403


class NotFound(Refused, LookupError):
    """There is no such thing, or the caller may not see it."""

    code = "not_found"
    status = 404


class Conflict(Refused):
    """The request does not fit the state that things are in."""

    code = "conflict"
    status = 409


class Outdated(Refused):
    """A save that was based on an older revision."""

    code = "outdated"
    status = 412


class Full(Refused):
    """The tenant has as many waiting jobs as its quota allows. Nothing was stored."""

    code = "full"
    status = 429


class Unavailable(Refused):
    """A service did not answer in time. The request may still have been carried out."""

    code = "unavailable"
    status = 503


REFUSALS: dict[ErrorCode, type[Refused]] = {
    kind.code: kind
    for kind in (Invalid, TooLarge, Unauthorized, Forbidden, NotFound, Conflict, Outdated, Full, Unavailable)
}


class Fail(Exception):
    """Raise it in a handler to end the job as `failed`, without further attempts."""


class Skip(Exception):
    """Raise it in a handler when the work is no longer open. The job ends as `skipped`."""


class Snooze(Exception):
    """Raise it in a handler to run the job again after a duration or at a time, without using an attempt.

    With `hold_limit`, no other job starts under its limits until then either.
    """

    def __init__(self, delay: str | Literal[0] | timedelta | datetime, *, hold_limit: bool = False) -> None:
        # Both of these import this module.
        from jobyard.durations import Duration
        from jobyard.messages.fields import check_time

        super().__init__(delay)
        self.hold_limit = bool(hold_limit)
        if isinstance(delay, datetime):
            check_time("Snooze", delay)
            self.delay: datetime | Duration = delay.astimezone(UTC)
        else:
            try:
                self.delay = Duration.parse(delay)
            except Invalid as error:
                raise Invalid(f"Snooze: {error}") from None


class Deadlock(JobyardError):
    """A handler or a flow awaits a job that cannot end for as long as it waits."""


class StepFailed(JobyardError):
    """A step has raised. A replay has only the cause's type and text, so the first run gets the same."""

    def __init__(self, step: str, error_type: str, error: str) -> None:
        super().__init__(step, error_type, error)
        self.step, self.error_type, self.error = step, error_type, error

    def __str__(self) -> str:
        return f'step "{self.step}" raised {self.error_type}' + (f": {self.error}" if self.error else "")


class JobFailed(JobyardError):
    """An awaited job ended in any state but `completed`."""

    def __init__(self, job_id: int, state: str, reason: str | None, error: str | None) -> None:
        super().__init__(job_id, state, reason, error)
        self.job_id, self.state, self.reason, self.error = job_id, state, reason, error

    def __str__(self) -> str:
        why = f" ({self.reason})" if self.reason else ""
        return f"job {self.job_id} ended as {self.state}{why}" + (f": {self.error}" if self.error else "")
