"""An app's definitions with the settings in force, as every service reads them."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar, get_args

from jobyard import layers
from jobyard.errors import Invalid
from jobyard.messages.changes import Pause
from jobyard.messages.codec import convert
from jobyard.messages.jobs import Content
from jobyard.messages.settings import (
    AppSettings,
    Kind,
    LimitSettings,
    QueueSettings,
    Settings,
    TypeSettings,
    settings_class,
)
from jobyard.names import unknown
from jobyard_server.catalog.defined import Defined, Task, Tenant
from jobyard_server.catalog.releases import oldest_first

S = TypeVar("S", bound=Settings)
D = TypeVar("D", bound=Defined[Any])
Row = Mapping[str, Any]

log = logging.getLogger(__name__)

HOW_TO_DECLARE = "To declare it, start its executor or run `jobyard register`"

_LEFT_OUT = {"all": (), "outcomes": ("queued", "started"), "failures": ("queued", "started", "completed")}


class Stamp(NamedTuple):
    """An app's version. Within one epoch of the server, the same number means the same definitions."""

    epoch: datetime | None = None
    version: int = 0


class Catalog:
    def __init__(self, app: str) -> None:
        self.app, self.stamp = app, Stamp()
        self.own: Defined[AppSettings] = Defined(kind="app", name=app, settings=AppSettings())
        self.types: dict[str, Defined[TypeSettings]] = {}
        self.queues: dict[str, Defined[QueueSettings]] = {}
        self.limits: dict[str, Defined[LimitSettings]] = {}
        self.tenants: dict[str, Tenant] = {}
        """Only those that have terms of their own, or a pause."""
        self.has_quota = False
        self.gates_revision = 0
        """Rises with each change to more than tasks, since that may change which jobs can start where."""
        self.has_pollers = False
        self.events_left_out: dict[str, tuple[str, ...]] = {}
        """By type."""
        self.tasks: dict[str, Task] = {}
        self.tasks_by_id: dict[int, Task] = {}
        self.followers: dict[str, set[str]] = {}
        """For each task, those that run after it."""
        self.releases: dict[str, frozenset[str]] = {}
        """The types that each release has."""
        self.release_ages: dict[str, Row] = {}
        """The `version` and `rank` of each."""

    def __iter__(self) -> Iterator[Defined[Any]]:
        return (defined for kind in get_args(Kind) for defined in self.of_kind(kind).values())

    @property
    def version(self) -> int:
        return self.stamp.version

    @property
    def settings(self) -> AppSettings:
        return self.own.settings

    def of_kind(self, kind: Kind) -> dict[str, Any]:
        everything: dict[Kind, dict[str, Any]] = {
            "app": {self.app: self.own},
            "type": self.types,
            "task": self.tasks,
            "queue": self.queues,
            "limit": self.limits,
        }
        return everything[kind]

    def type(self, name: str) -> Defined[TypeSettings]:
        if name not in self.types:
            raise Invalid(unknown("type", name, self.types, HOW_TO_DECLARE))
        return self.types[name]

    def current_name(self, type: str) -> str:
        """A job keeps the name under which it was enqueued, which may since have become an alias."""
        defined = self.types.get(type)
        return (defined and defined.alias_of) or type

    def other_names(self, type: str) -> Sequence[str]:
        return self.types[type].other_names if type in self.types else ()

    def aliases_of(self, type: str) -> Sequence[str]:
        return self.other_names(type) if self.current_name(type) == type else ()

    def queue(self, name: str) -> Defined[QueueSettings]:
        if name not in self.queues:
            raise Invalid(unknown("queue", name, self.queues))
        return self.queues[name]

    def tenant(self, name: str) -> Tenant:
        return self.tenants.get(name) or Tenant(name=name)

    def settings_for(self, tenant: str | None, defined: Defined[S]) -> S:
        """Those in force for one tenant. Its terms for a limit count only while that is per tenant."""
        settings = defined.settings
        if tenant in self.tenants and getattr(settings, "per_tenant", True):
            # Like any other invalid overrides, they leave the definition as it is without them.
            with suppress(Invalid):
                if terms := self.tenants[tenant].terms_for(defined):
                    return layers.checked(defined.given | terms, type(settings))
        return settings

    def has_lanes_per_tenant(self, queue: str) -> bool:
        return queue in self.queues and self.queues[queue].lanes_per_tenant

    def revision_of(self, task: Task) -> int:
        """Rises whenever anything that the task's schedule depends on may have changed."""
        return self.version if task.settings.after else max(task.revision, self.own.revision)

    def task_from_code(self, type: str) -> Task | None:
        """To enqueue such a task's type is to run it now."""
        task = self.tasks.get(type)
        return task if task and not task.creator and not task.retired else None

    def may_run(self, type: str, release: str, only: Collection[str] | None, *, newest_only: bool) -> bool:
        """Whether a server of this release, which takes `only` these types if any, may run such a job."""
        if type not in self.releases.get(release, ()):
            return False
        if only is not None and type not in only and self.current_name(type) not in only:
            return False
        return not newest_only or release == self.types[type].release

    def is_older(self, release: str, than: str) -> bool:
        ages = [self.release_ages[each] for each in (than, release) if each in self.release_ages]
        return len(ages) == 2 and oldest_first(ages)[0] is not ages[0]

    def settings_with(self, defined: Defined[S], overrides: layers.Values) -> S:
        """What would be in force with these overrides. Raises `Invalid`."""
        settings: Any
        if isinstance(defined, Task):
            of_type = self.types[defined.type].given if not self.types[defined.type].problem else {}
            settings = layers.task_settings(
                defined.name, of_type, defined.defaults, overrides, from_code=not defined.creator
            )
        else:
            settings = layers.checked(
                {**defined.defaults, **overrides}, settings_class(self.app, defined.kind)
            )
        return settings  # type: ignore[no-any-return]

    def forget_all(self) -> set[int]:
        """Returns the tasks that it had."""
        had = set(self.tasks_by_id)
        for collection in (
            self.types,
            self.queues,
            self.limits,
            self.tenants,
            self.tasks,
            self.tasks_by_id,
            self.followers,
        ):
            collection.clear()
        return had

    def apply(self, rows: Sequence[Row]) -> set[int]:
        """Takes in the definitions that have changed. Returns the tasks affected."""
        cycle, affected = self.settings.cycle, set()
        self._replace_tenants([row for row in rows if row["kind"] == "tenant"])
        for row in (row for row in rows if row["kind"] != "tenant"):
            if row["kind"] == "app":
                self.own = self._resolved(self._defined(row))
            elif row["kind"] == "task":
                affected |= self._replace_task(row)
            elif row["deleted"]:
                self.of_kind(row["kind"]).pop(row["name"], None)
            else:
                self.of_kind(row["kind"])[row["name"]] = self._resolved(self._defined(row))
        self.gates_revision += any(row["kind"] != "task" for row in rows)
        if types := {row["name"] for row in rows if row["kind"] == "type"}:
            affected.update(task.id for task in self.tasks.values() if task.type in types)
        if self.settings.cycle != cycle:
            affected.update(self.tasks_by_id)
        # A task in a circle may be freed by a change to another.
        followed = (self.tasks[name] for name in self.followers if name in self.tasks)
        affected.update(task.id for task in followed if task.problem)
        self._resolve_tasks([self.tasks_by_id[each] for each in affected if each in self.tasks_by_id])
        runnable: list[Defined[Any]] = [*self.types.values(), *self.tasks.values()]
        self.has_pollers = any(not each.settings.slots for each in runnable)
        self.events_left_out = {name: _LEFT_OUT[each.settings.events] for name, each in self.types.items()}
        self.has_quota = self.settings.tenant_max_waiting is not None or any(
            "app" in each.overrides for each in self.tenants.values()
        )
        return affected

    def _replace_tenants(self, rows: list[Row]) -> None:
        """A row that has been deleted no longer names its tenant."""
        if gone := {row["id"] for row in rows if row["deleted"]}:
            self.tenants = {name: each for name, each in self.tenants.items() if each.id not in gone}
        for row in (row for row in rows if not row["deleted"]):
            facts = {name: row[name] for name in ("id", "overrides", "revision")}
            pause = row["pause"] and convert(row["pause"], Pause)
            self.tenants[row["tenant"]] = Tenant(name=row["tenant"], pause=pause, **facts)

    def _resolve_tasks(self, tasks: list[Task]) -> None:
        """A circle shows only once all of its tasks have their new settings."""
        for task in tasks:
            self._resolved(task)
        for task in tasks:
            if task.settings.after:
                self.followers.setdefault(task.settings.after, set()).add(task.name)
                self._check_after(task)

    def _replace_task(self, row: Row) -> set[int]:
        affected = {row["id"]}
        if old := self.tasks.pop(row["name"], None):
            del self.tasks_by_id[old.id]
            affected.add(old.id)
            self.followers.get(old.settings.after or "", set()).discard(old.name)
        if not row["deleted"]:
            self.tasks[row["name"]] = self.tasks_by_id[row["id"]] = Task(
                **self._facts(row),
                **{name: row[name] for name in ("tenant", "creator", "retired", "changed_at")},
                type=row["type"] or row["name"],
                args=row["args"] or b"{}",
                content=row["content"] and convert(row["content"], Content),
            )
        return affected

    def _facts(self, row: Row) -> dict[str, Any]:
        names = ("id", "kind", "name", "defaults", "overrides", "revision", "release", "args_schema")
        return {name: row[name] for name in names} | {"settings": settings_class(self.app, row["kind"])()}

    def _defined(self, row: Row) -> Defined[Any]:
        pause = row["pause"] and convert(row["pause"], Pause)
        names = ("lanes_per_tenant", "alias_of", "other_names", "earlier_args_schemas")
        return Defined(**self._facts(row), pause=pause, **{name: row[name] for name in names})

    def _resolved(self, defined: D) -> D:
        """Works out its settings in force. If its overrides are invalid, those are its defaults."""
        try:
            defined.settings, defined.problem = self.settings_with(defined, defined.overrides), None
        except Invalid as error:
            self._note_problem(defined, error)
            with suppress(Invalid):
                defined.settings = self.settings_with(defined, {})
        return defined

    def _check_after(self, task: Task) -> None:
        try:
            layers.check_after(task.name, self.after_of)
        except Invalid as error:
            self._note_problem(task, error)

    def after_of(self, name: str) -> str | None:
        return self.tasks[name].settings.after if name in self.tasks else None

    def _note_problem(self, defined: Defined[Any], error: Invalid) -> None:
        defined.problem = f"its stored settings are invalid: {error}"
        log.warning("%s %s of %s: %s", defined.kind, defined.name, self.app, defined.problem)
