"""One definition, as a catalog holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from jobyard.errors import Malformed
from jobyard.messages.changes import Pause
from jobyard.messages.jobs import Content, NewJob
from jobyard.messages.settings import Kind, Settings, TaskSettings

S = TypeVar("S", bound=Settings)


@dataclass(slots=True, kw_only=True)
class Defined(Generic[S]):
    """`defaults` and `overrides` hold only the fields that were set."""

    id: int = 0
    kind: Kind
    name: str
    settings: S
    defaults: dict[str, Any] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)
    revision: int = 0
    release: str | None = None
    args_schema: bytes | None = None
    earlier_args_schemas: Sequence[str] = ()
    """For a type that upgrades arguments: those that old producers may still go by."""
    alias_of: str | None = None
    """For an old name of a type: its current one. Both have the same settings, and share their limits."""
    other_names: Sequence[str] = ()
    pause: Pause | None = None
    lanes_per_tenant: bool = False
    """For a queue: its `per_tenant` as it is in force, which changes only while the queue is empty."""
    problem: str | None = None
    """Why the stored settings cannot be used. A task is then skipped; others run on their defaults."""

    @property
    def given(self) -> dict[str, Any]:
        return self.defaults | self.overrides


@dataclass(slots=True, kw_only=True)
class Tenant:
    """A tenant's own terms, and its pause. Its `overrides` are by kind, then by name, then by field."""

    kind: ClassVar[str] = "tenant"
    id: int = 0
    name: str
    overrides: dict[str, Any] = field(default_factory=dict)
    revision: int = 0
    pause: Pause | None = None

    def terms_for(self, defined: Defined[Any]) -> dict[str, Any]:
        """A type's may be under an earlier name."""
        by_name = self.overrides.get(defined.kind, {})
        return next((by_name[name] for name in (defined.name, *defined.other_names) if name in by_name), {})


@dataclass(slots=True, kw_only=True)
class Task(Defined[TaskSettings]):
    type: str
    args: bytes
    tenant: str | None
    content: Content | None
    creator: str | None
    """None for a task from code."""
    retired: bool
    changed_at: datetime

    def check_run(self, job: NewJob, *, is_from_handler: bool = False) -> None:
        """For an enqueue of a task from code. Refuses the options that its run would not get.

        A handler's client may send that handler's own tenant and owner with every job.
        """
        decided = {} if is_from_handler else {"tenant": None, "owner": self.name}
        for name, own in (decided | {"queue": self.settings.queue or job.queue}).items():
            if getattr(job, name) not in (None, own):
                raise Malformed(f"{name}: to enqueue {job.type} is to run that task now: leave it out")
