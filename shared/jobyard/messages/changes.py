"""Requests that change settings, pauses, and the tasks and queues that are made through the API."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from jobyard.durations import Duration
from jobyard.messages.fields import Identity, Note, Strict, Text, Time
from jobyard.messages.jobs import Content
from jobyard.messages.settings import Kind
from jobyard.names import Name

Revision = Annotated[int | None, Meta(description="Refuse if the definition has changed since this one")]


class Perishable(Strict, kw_only=True):
    """A request that must not be carried out once its sender has given up on it."""

    deadline: Annotated[Time | None, Meta(description="By PostgreSQL's clock")] = None


class Edit(Perishable, kw_only=True):
    """For 24 hours, a repeat with the same `key` does nothing more."""

    by: Identity
    key: Text


class Override(Strict, kw_only=True):
    """Merges `values` into one definition's overrides, where null or empty text clears a field."""

    kind: Kind
    name: Text
    tenant: Annotated[Text | None, Meta(description="Only for this tenant, whose revision then counts")] = (
        None
    )
    values: dict[str, Any] = {}
    replace: Annotated[bool, Meta(description="Clear the fields that are not given")] = False
    revision: Revision = None


class ChangeSettings(Edit, kw_only=True):
    """Saves all of the overrides, or none."""

    overrides: list[Override]
    clear_others: bool = False
    dry_run: bool = False
    version: Annotated[int | None, Meta(description="Refuse if anything in the app has changed since")] = None


class Difference(Struct):
    """Null stands for no override."""

    kind: Kind
    name: str
    field: str
    before: Any
    after: Any
    tenant: str | None = None


class Differences(Struct):
    """`changes` holds the first thousand of `count`."""

    count: int
    changes: list[Difference]


class SaveTask(Edit, kw_only=True):
    """Makes a task, or with `task_id`, changes that one. `settings` are merged into its defaults."""

    name: Name
    task_id: int | None = None
    revision: Revision = None
    type: Name
    args: Raw
    tenant: Text | None = None
    content: Content | None = None
    settings: dict[str, Any] = {}


class DeleteTask(Edit, kw_only=True):
    name: Name
    task_id: int
    revision: Revision = None


class CreateQueue(Edit, kw_only=True):
    name: Name
    settings: dict[str, Any] = {}


class DeleteQueue(Edit, kw_only=True):
    name: Name


class DeleteTenant(Edit, kw_only=True):
    """Deletes a tenant's tasks, and pauses it. Once its jobs are gone, deletes its terms and its pause."""

    tenant: Text
    jobs_are_gone: bool


class SetPause(Edit, kw_only=True):
    kind: Literal["type", "queue", "tenant"]
    name: Text
    paused: bool
    revision: Revision = None
    span: Duration | None = None
    note: Note | None = None


class Pause(Struct, kw_only=True):
    by: str
    at: datetime
    until: datetime | None
    note: str | None

    def holds(self, now: datetime) -> bool:
        return self.until is None or now < self.until
