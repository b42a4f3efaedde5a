"""Jobs as rows of a table."""

from collections.abc import Callable

from jobyard.messages.api import JobSummary
from jobyard.messages.codec import decode
from jobyard_cli.output import print_json, print_table, span

Columns = dict[str, Callable[[JobSummary], object]]


def progress(job: JobSummary) -> str | None:
    return f"{job.progress.fraction:.0%} {job.progress.message or ''}" if job.progress else None


def lateness(job: JobSummary) -> str | None:
    return span(job.late_seconds) if job.late else None


_JOBS: Columns = {
    "Id": lambda job: job.id,
    "App": lambda job: job.app,
    "Type": lambda job: job.type,
    "Description": lambda job: job.description,
    "State": lambda job: job.state,
    "Priority": lambda job: job.priority,
    "Queue": lambda job: job.queue,
    "Key": lambda job: job.key,
    "Tenant": lambda job: job.tenant,
    "Content": lambda job: (job.content or {}).get("name"),
    "Created": lambda job: job.created_at,
    "Late by": lateness,
    "Detail": lambda job: job.detail,
}
RUNS: Columns = {
    "Id": lambda job: job.id,
    "State": lambda job: job.state,
    "Scheduled": lambda job: job.run_at or job.created_at,
    "Started": lambda job: job.started_at,
    "Finished": lambda job: job.finished_at,
    "Queue time": lambda job: span(job.queue_seconds),
    "Run time": lambda job: span(job.run_seconds),
    "Detail": lambda job: job.detail,
}


def print_jobs(title: str, body: bytes, as_json: bool, columns: Columns = _JOBS) -> None:
    if as_json:
        print_json(body)
    else:
        rows = [[column(job) for column in columns.values()] for job in decode(body, list[JobSummary])]
        print_table(title, list(columns), rows)
