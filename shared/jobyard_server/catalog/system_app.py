"""Jobyard's own tasks and jobs. The settings-service declares them, and the schedulers run them."""

from jobyard.messages.declarations import Declaration, Declared
from jobyard.messages.jobs import Origin
from jobyard.messages.settings import SYSTEM

SEND_MAIL = "send_mail"
SYSTEM_ORIGIN = Origin(caller=f"task:{SYSTEM}", started_by=f"task:{SYSTEM}")
"""The sender of the commands that schedulers send by themselves."""

# The attempts last for four days, as a mail server's own do. Some providers allow only three connections.
_SENDING = {
    "system": True,
    "attempts": 200,
    "max_backoff": "00:30:00",
    "timeout": "00:02:00",
    "concurrency": 3,
}

_TASKS = {
    "abort_overdue_jobs": {
        "title": "Abort overdue jobs",
        "description": "Ends the waiting and running jobs whose deadline has passed.",
        "every": "00:10:00",
        "error_window": "04:00:00",
        "error_pause": "01:00:00",
    },
    "delete_old_jobs": {
        "title": "Delete old jobs",
        "description": "Deletes finished jobs, with their attempts and logs, after their retention.",
        "every": "03:00:00",
        "error_window": "12:00:00",
        "error_pause": "1.00:00:00",
    },
    "delete_old_audit_records": {
        "title": "Delete old audit records",
        "description": "Deletes the audit records that are older than this app's audit_retention.",
        "every": "06:00:00",
        "error_window": "1.00:00:00",
        "error_pause": "1.00:00:00",
    },
}

SYSTEM_DECLARATION = Declaration.of(
    None,
    [
        Declared(kind="app", name=SYSTEM),
        Declared(kind="type", name=SEND_MAIL, defaults=_SENDING),
        *(Declared(kind="type", name=name, defaults={"system": True}) for name in _TASKS),
        *(
            Declared(kind="task", name=name, defaults=task | {"group": "maintenance"})
            for name, task in _TASKS.items()
        ),
    ],
)


def mail_labels(job_id: int) -> dict[str, str]:
    """Of the `send_mail` jobs that tell of this job."""
    return {"about_job": str(job_id)}
