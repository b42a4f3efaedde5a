"""Durable background jobs and recurring tasks."""

from typing import TYPE_CHECKING

from jobyard.app import App
from jobyard.context import Context
from jobyard.errors import (
    Conflict,
    Deadlock,
    Fail,
    Forbidden,
    Full,
    Invalid,
    JobFailed,
    JobyardError,
    NotFound,
    Skip,
    Snooze,
    StepFailed,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from jobyard.flows.outcomes import ChildOutcome, Outcomes
from jobyard.job import Job
from jobyard.job_info import JobInfo
from jobyard.job_type import JobType
from jobyard.messages.events import Event

if TYPE_CHECKING:
    from jobyard.subscription import subscribe
else:

    def __getattr__(name):
        # Every handler's process imports this package, and most never need the NATS client.
        if name != "subscribe":
            raise AttributeError(f"module 'jobyard' has no attribute {name!r}")
        from jobyard.subscription import subscribe

        return subscribe


__all__ = [
    "App",
    "ChildOutcome",
    "Conflict",
    "Context",
    "Deadlock",
    "Event",
    "Fail",
    "Forbidden",
    "Full",
    "Invalid",
    "Job",
    "JobFailed",
    "JobInfo",
    "JobType",
    "JobyardError",
    "NotFound",
    "Outcomes",
    "Skip",
    "Snooze",
    "StepFailed",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "subscribe",
]
