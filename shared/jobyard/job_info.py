"""A job as Python code reads it."""

from contextlib import suppress
from typing import Any, Generic, TypeVar

from msgspec import json, structs

from jobyard.errors import JobyardError
from jobyard.messages import api
from jobyard.signature import Signature

R = TypeVar("R")


class JobInfo(api.JobSummary, Generic[R], kw_only=True):
    """The fields of `GET /jobs/{id}`.

    `args` and `result` have the types of the handler's annotations. They are plain JSON values if this code
    lacks the job's type or if they no longer fit it, so that a job which failed for that can still be read.
    """

    args: dict[str, Any]
    args_checksum: int
    result: R | None
    history: list[api.PastAttempt]
    actions: list[api.PastAction]
    mail: list[api.SentMail]


def info_of(job: api.Job, signature: Signature | None) -> JobInfo[Any]:
    values: dict[str, Any] = {"args": json.decode(job.args), "result": json.decode(job.result)}
    if signature:
        with suppress(JobyardError):
            values["args"] = signature.decode_args(job.args)
        if job.state == "completed":
            with suppress(JobyardError):
                values["result"] = signature.decode_result(job.result)
    return JobInfo(**structs.asdict(job) | values)
