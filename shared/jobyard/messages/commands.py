"""Commands to a scheduler. Each is answered with `Accepted`, which names the jobs that it touched."""

from typing import Annotated

from msgspec import Meta

from jobyard.messages.fields import Id, Note, Strict, Text
from jobyard.messages.jobs import Origin
from jobyard.names import Name


class Command(Strict, kw_only=True, tag_field="action"):
    """A repeat with the same `key` does nothing more."""

    origin: Origin
    key: Text

    @property
    def action(self) -> str:
        return str(self.__struct_config__.tag)


class JobCommand(Command, kw_only=True):
    job_id: Id


class Cancel(JobCommand, kw_only=True, tag="cancel"):
    note: Note | None = None


class Retry(JobCommand, kw_only=True, tag="retry"):
    pass


class SetPriority(JobCommand, kw_only=True, tag="set_priority"):
    priority: Annotated[int, Meta(ge=0, le=100)]


class TaskCommand(Command, kw_only=True):
    name: Name


class RunTask(TaskCommand, kw_only=True, tag="run_now"):
    pass


class ResumeTask(TaskCommand, kw_only=True, tag="resume_task"):
    pass


class AbortOverdue(Command, kw_only=True, tag="abort_overdue"):
    """Ends one batch of the jobs that are past their deadline."""


class Sync(Command, kw_only=True, tag="sync"):
    """Does nothing. Its answer shows that a turn has seen all that was saved before it."""


AnyCommand = Cancel | Retry | SetPriority | RunTask | ResumeTask | AbortOverdue | Sync
