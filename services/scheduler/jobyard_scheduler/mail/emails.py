"""What mail says. It never has a job's arguments or result, nor its error, which may quote them."""

from datetime import UTC, datetime

from msgspec import Struct

from jobyard.durations import in_words
from jobyard.messages.api import Cancellation
from jobyard.messages.codec import convert
from jobyard.messages.commands import Notice
from jobyard.messages.jobs import Content
from jobyard_scheduler.jobs.job import Job
from jobyard_server.catalog.defined import Task

STORED_AS = "letter"
"""The key in a job's `cancel` under which an email waits for the job to stop. Stored jobs have this one."""


class Email(Struct, kw_only=True):
    """Each recipient gets a job of their own, so that one who is refused costs the others nothing."""

    to: list[str]
    subject: str
    text: str
    tenant: str | None
    job_id: int
    """The job that it tells of, which shows what became of the mail."""


def of_cancel(app: str, job: Job, notice: Notice) -> Email:
    cancel = convert(job.cancel, Cancellation)
    seconds = cancel.run_seconds
    facts = {
        "Canceled by": cancel.by,
        "Time": _time(cancel.at),
        "Run time": "it was not running" if seconds is None else in_words(seconds),
        "Description": notice.description,
        "Tenant": job.tenant,
        **_about(notice.content),
        "Note": cancel.note,
    }
    name = f": {notice.content.name}" if notice.content.name else ""
    return Email(
        to=notice.to,
        subject=f"[{app}] Job {job.id} ({job.type}) was canceled{name}",
        text=f"Job {job.id} ({job.type}) of the app {app} was canceled.\n\n{_listed(facts)}",
        tenant=job.tenant,
        job_id=job.id,
    )


def of_stopped_task(
    app: str, to: list[str], task: Task, run: Job, now: datetime, *, suspended: bool
) -> Email:
    settings, state = task.settings, "suspended" if suspended else "paused"
    if suspended:
        cause = f"Its last {settings.suspend_after} runs failed. It makes no more until someone resumes it."
    else:
        window, until = in_words(settings.error_window.total_seconds()), _time(now + settings.error_pause)
        cause = (
            f"At least {settings.failure_threshold:g}% of its runs in the past {window} failed.\n"
            f"It makes a trial run from {until}, and resumes once a trial succeeds."
        )
    facts = {
        "Title": settings.title if settings.title != task.name else None,
        "Time": _time(now),
        "Tenant": task.tenant,
        **_about(task.content or Content()),
        "See its last run": f"jobyard jobs show {run.id}",
        "Resume it": f"jobyard tasks resume {app} {task.name}",
    }
    return Email(
        to=to,
        subject=f"[{app}] Task {task.name} is {state}",
        text=f"Task {task.name} of the app {app} is {state}.\n{cause}\n\n{_listed(facts)}",
        tenant=task.tenant,
        job_id=run.id,
    )


def _about(content: Content) -> dict[str, str | None]:
    return {"Content": content.name, "Link": content.link, "Owner": content.owner, "Project": content.project}


def _listed(facts: dict[str, str | None]) -> str:
    """Further lines of a value are indented, so that someone's text cannot pass for another fact."""
    return "".join(
        f"{label}: " + "\n    ".join(value.splitlines()) + "\n" for label, value in facts.items() if value
    )


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
