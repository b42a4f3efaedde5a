"""A tenant's own terms and pause, and deleting a tenant."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from jobyard.messages.changes import Pause
from jobyard.messages.fields import Id, Strict, Text
from jobyard.messages.settings import Kind


class OfTenant(Strict, kw_only=True):
    """A tenant's name may be any text, and so is no part of a path."""

    tenant: Text


class MaybeOfTenant(Strict, kw_only=True):
    tenant: Annotated[Text | None, Meta(description="Change only this tenant's terms")] = None


class Term(Struct, kw_only=True):
    """A setting that can be overridden for one tenant. Null stands for no limit, and for no override."""

    kind: Kind
    name: str
    field: str
    usual: Annotated[Any, Meta(description="What is in force for other tenants")]
    override: Any


class TenantView(Struct, kw_only=True):
    """A tenant within one app. `revision` is the ETag of its terms and its pause."""

    app: str
    tenant: str
    revision: int
    paused: bool
    pause: Pause | None
    terms: list[Term]


class DeletionQuery(OfTenant, kw_only=True):
    app: Annotated[Text | None, Meta(description="Without it, in all apps that the token reaches")] = None
    dry_run: bool = False


class Deletion(Struct, kw_only=True):
    """What this call has deleted, or after a dry run, what would be deleted in all."""

    done: Annotated[bool, Meta(description="If false, call again")] = False
    apps: list[str] = []
    jobs: int = 0
    tasks: int = 0
    tokens: Annotated[list[str], Meta(description="Those that reached only this tenant")] = []
    shared_tokens: Annotated[list[str], Meta(description="Those that reach more, and so are kept")] = []
    waits_for: Annotated[list[int], Meta(description="Some jobs that have yet to stop, or are needed")] = []


class DeleteJobs(Strict, kw_only=True):
    """Deletes one batch of a tenant's finished jobs, of those with ids above `after`."""

    tenant: Text
    after: Id | None = None


class DeletedJobs(Struct):
    count: int
    next: Annotated[int | None, Meta(description="The `after` of the next batch, if there is one")]
