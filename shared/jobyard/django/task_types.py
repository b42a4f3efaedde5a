"""Makes each of Django's tasks a job type."""

import hashlib
import math
import os
import threading
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, ClassVar

from django.core.exceptions import ImproperlyConfigured
from django.tasks import Task
from django.utils.module_loading import import_string

from jobyard.app import App
from jobyard.django.connections import DatabaseConnections
from jobyard.django.task_handlers import handler_of
from jobyard.errors import Invalid
from jobyard.job_type import JobType
from jobyard.messages.codec import convert
from jobyard.messages.fields import Strict
from jobyard.names import is_name, unknown


class Options(Strict, kw_only=True):
    """A backend's `OPTIONS`."""

    app: str | None = None
    database: str | None = None
    modules: list[str] = []
    defaults: dict[str, Any] = {}
    tasks: dict[str, dict[str, Any]] = {}


class TaskTypes:
    """Those of one backend. A type is made when it is first needed, since its app may be imported later."""

    _of_backend: ClassVar[dict[tuple[str, str], "TaskTypes"]] = {}
    _tasks: ClassVar[dict[str, Task]] = {}
    """As each was defined, by the name of its type."""

    def __init__(self, alias: str, options: dict[str, Any]) -> None:
        try:
            self.options = convert(options, Options, "option")
        except Invalid as error:
            raise ImproperlyConfigured(f'TASKS["{alias}"]["OPTIONS"]: {error}') from None
        self._alias, self._lock = alias, threading.RLock()

    @classmethod
    def of(cls, alias: str, options: dict[str, Any]) -> "TaskTypes":
        # With the options, because a test may override the settings.
        return cls._of_backend.setdefault((alias, repr(options)), cls(alias, options))

    @cached_property
    def app(self) -> App:
        name = self.options.app or os.environ.get("DJANGO_SETTINGS_MODULE", "django").partition(".")[0]
        app = import_string(name) if "." in name else _app_named(name)
        if not isinstance(app, App):
            raise ImproperlyConfigured(f'TASKS["{self._alias}"]["OPTIONS"]: app: {name} is not a jobyard.App')
        return app

    def note(self, task: Task) -> None:
        self._tasks.setdefault(_type_name(task.module_path), task)

    def task_named(self, type: str) -> Task | None:
        moved = (path for path, each in self.options.tasks.items() if type in each.get("aliases", ()))
        path = next(moved, type.replace("-", "."))
        if _type_name(path) not in self._tasks:
            # This process may never have enqueued it.
            with suppress(ImportError):
                import_string(path)
        task = self._tasks.get(_type_name(path))
        return task and task.using(backend=self._alias)

    def type_of(self, task: Task) -> tuple[JobType[..., Any], Task]:
        """With the task as it was defined, before any `using`."""
        name, app = _type_name(task.module_path), self.app
        defined = self._tasks[name]
        with self._lock:
            if name not in app.types:
                # A task that was written for Django's other backends does not expect to be retried.
                settings: Any = {"attempts": 1, "priority": priority_of(defined)} | self.options.defaults
                settings |= self.options.tasks.get(task.module_path, {})
                app.job(name=name, **settings)(handler_of(defined.using(backend=self._alias)))
        return app.types[name], defined

    def declare_all(self) -> None:
        """For an executor, once the modules with tasks are imported."""
        paths = [task.module_path for task in self._tasks.values()]
        for path in self.options.tasks.keys() - set(paths):
            raise ImproperlyConfigured(
                f'TASKS["{self._alias}"]["OPTIONS"]: tasks: {unknown("task", path, paths)}'
            )
        for task in list(self._tasks.values()):
            if task.backend == self._alias:
                self.type_of(task)


@cache
def _app_named(name: str) -> App:
    """Several backends may share it."""
    return App(name, middleware=[DatabaseConnections])


def priority_of(task: Task) -> int:
    """Django's go from 100, first, to -100. Those within 25 of zero stay apart, and others go by threes."""
    size = abs(task.priority)
    steps = size if size <= 25 else 25 + math.ceil((size - 25) / 3)
    return 50 - int(math.copysign(steps, task.priority))


def _type_name(path: str) -> str:
    """`shop.tasks.send_receipt` is `shop-tasks-send_receipt`."""
    name = path.replace(".", "-")
    if is_name(name):
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{name.encode('ascii', 'ignore').decode()[-55:]}-{digest}"
