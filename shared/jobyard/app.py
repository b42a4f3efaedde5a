"""An app: a named set of job types, tasks and queues."""

import inspect
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from jobyard import layers
from jobyard.callables import check_gives_context_manager, check_hook
from jobyard.client.batches import Prepared, enqueue_all, enqueue_all_sync
from jobyard.client.client import Client
from jobyard.context import Context
from jobyard.errors import Invalid
from jobyard.job_info import JobInfo, info_of
from jobyard.job_type import JobType
from jobyard.keywords import AppKeywords, FilterKeywords, QueueKeywords, TaskKeywords, TypeKeywords
from jobyard.messages import api
from jobyard.messages.declarations import Declaration, Declared
from jobyard.messages.jobs import JobFilter
from jobyard.messages.settings import Kind, RunSettings, TypeSettings
from jobyard.names import Named, by_name, check_name, quoted, unknown
from jobyard.signature import Signature, Upgrade

P = ParamSpec("P")
R = TypeVar("R")

Middleware = Callable[[Context], AbstractContextManager[object] | AbstractAsyncContextManager[object]]
Lifespan = AbstractAsyncContextManager[object] | Callable[..., AbstractAsyncContextManager[object]]

# A task in code is also a type. These settings go to the type alone.
_ONLY_OF_TYPES = set(TypeSettings.__struct_fields__) - set(RunSettings.__struct_fields__)


class Decorator(Protocol):
    @overload
    def __call__(
        self, handler: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /
    ) -> JobType[P, R]: ...
    @overload
    def __call__(self, handler: Callable[Concatenate[Context, P], R], /) -> JobType[P, R]: ...


class App:
    """`on_process_start` runs once in each process that runs handlers. Each `middleware` is called with the
    context, and gives a context manager that surrounds the handler; around a coroutine it may be async.
    `lifespan` is an async context manager whose value is `ctx.state`, or a function that gives one and
    takes no argument or the app. `on_failure(ctx, error, final)` is called after each attempt that fails.
    """

    def __init__(
        self,
        name: str,
        *,
        version: str | None = None,
        on_process_start: Callable[[], object] | None = None,
        on_failure: Callable[[Context, BaseException, bool], object] | None = None,
        middleware: Sequence[Middleware] = (),
        lifespan: Lifespan | None = None,
        **settings: Unpack[AppKeywords],
    ) -> None:
        self.name = check_name("app", name)
        self.version = None if version is None else str(version)
        self.on_process_start, self.middleware, self.lifespan = on_process_start, tuple(middleware), lifespan
        self.on_failure = on_failure
        check_hook("on_process_start", on_process_start)
        check_hook("on_failure", on_failure, "ctx", "error", "final")
        for each in self.middleware:
            check_gives_context_manager("middleware", each)
        if not (lifespan is None or isinstance(lifespan, AbstractAsyncContextManager)):
            check_gives_context_manager("lifespan", lifespan)
        self.types: dict[str, JobType[..., Any]] = {}
        """By each of their names, aliases too."""
        self.client = Client(name)
        self._declared: dict[tuple[Kind, str], Declared] = {}
        self._declare("app", name, settings)

    @overload
    def job(self, handler: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /) -> JobType[P, R]: ...
    @overload
    def job(self, handler: Callable[Concatenate[Context, P], R], /) -> JobType[P, R]: ...
    @overload
    def job(
        self,
        /,
        *,
        name: str | None = None,
        aliases: Sequence[str] = (),
        upgrade: Upgrade | None = None,
        **settings: Unpack[TypeKeywords],
    ) -> Decorator: ...
    def job(
        self,
        handler: Any = None,
        /,
        *,
        name: str | None = None,
        aliases: Sequence[str] = (),
        upgrade: Upgrade | None = None,
        **settings: Unpack[TypeKeywords],
    ) -> Any:
        """Makes a function a job type. A coroutine runs in the executor, a plain `def` in a child process.

        It also runs the jobs of its `aliases`, which are its earlier names. `upgrade` maps the stored
        arguments of those jobs to new ones, and those of any other job if they do not fit.
        """

        def decorate(function: Callable[..., Any]) -> JobType[..., Any]:
            if not (own_name := name or getattr(function, "__name__", None)):
                raise Invalid(f"{function!r} has no name of its own: write app.job(name=...)(handler)")
            self._check_renaming(own_name, aliases, upgrade)
            signature = Signature(own_name, function, aliases, upgrade)
            job_type: JobType[..., Any] = JobType(self.client, own_name, function, signature)
            declared = self._declare("type", own_name, settings)
            declared.aliases, declared.upgrades = sorted(aliases), upgrade is not None
            self.types |= {own_name: job_type} | {alias: job_type._under(alias) for alias in aliases}
            return job_type

        return decorate(handler) if handler else decorate

    @overload
    def task(
        self, handler: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /
    ) -> JobType[P, R]: ...
    @overload
    def task(self, handler: Callable[Concatenate[Context, P], R], /) -> JobType[P, R]: ...
    @overload
    def task(self, /, *, name: str | None = None, **settings: Unpack[TaskKeywords]) -> Decorator: ...
    def task(
        self, handler: Any = None, /, *, name: str | None = None, **settings: Unpack[TaskKeywords]
    ) -> Any:
        """Makes a function a task, and a job type of the same name. To enqueue that is to run it now."""

        def decorate(function: Callable[..., Any]) -> JobType[..., Any]:
            given: dict[str, Any] = {
                "description": (inspect.getdoc(function) or "").partition("\n\n")[0],
                **settings,
            }
            of_type: Any = {
                key: value for key, value in given.items() if key in TypeSettings.__struct_fields__
            }
            job_type = self.job(name=name, **of_type)(function)
            if required := job_type.signature.required:
                raise Invalid(
                    f"task {job_type.name}: a schedule gives no arguments, so `{required[0]}` needs a default"
                )
            of_task = {key: value for key, value in given.items() if key not in _ONLY_OF_TYPES}
            self._declare("task", job_type.name, of_task)
            job_type._is_task = True
            return job_type

        return decorate(handler) if handler else decorate

    def queue(self, name: str, **settings: Unpack[QueueKeywords]) -> Named:
        """A first-in, first-out line, which keys split into lanes. Give it to `@app.job(queue=...)`."""
        self._declare("queue", name, settings)
        return Named(name)

    def limit(self, name: str, *, rate: str, per_tenant: bool = False) -> Named:
        """A cap such as "100/1m" on the starts of all types that have `@app.job(limit=...)`."""
        self._declare("limit", name, {"rate": rate, "per_tenant": per_tenant})
        return Named(name)

    async def cancel_jobs(self, **wanted: Unpack[FilterKeywords]) -> int:
        """Cancels all of the app's waiting and running jobs that match. Returns how many."""
        return await self.client.cancel_all(self._filter(wanted))

    def cancel_jobs_sync(self, **wanted: Unpack[FilterKeywords]) -> int:
        return self.client.run_sync(self.cancel_jobs(**wanted))

    async def retry_jobs(self, **wanted: Unpack[FilterKeywords]) -> int:
        """Retries all of the app's jobs that match and did not complete, in order. Returns how many."""
        return await self.client.retry_all(self._filter(wanted))

    def retry_jobs_sync(self, **wanted: Unpack[FilterKeywords]) -> int:
        return self.client.run_sync(self.retry_jobs(**wanted))

    async def count_jobs(self, **wanted: Unpack[FilterKeywords]) -> int:
        return await self.client.count(self._filter(wanted))

    def count_jobs_sync(self, **wanted: Unpack[FilterKeywords]) -> int:
        return self.client.run_sync(self.count_jobs(**wanted))

    async def jobs(self, **wanted: Unpack[FilterKeywords]) -> AsyncIterator[JobInfo[Any]]:
        """The app's jobs that match, newest first. It reads them a page at a time."""
        matching, cursor = self._filter(wanted), None
        while True:
            page = await self.client.jobs(matching, cursor)
            for job in page.items:
                yield self._info(job)
            if not (cursor := page.next):
                return

    def jobs_sync(self, **wanted: Unpack[FilterKeywords]) -> Iterator[JobInfo[Any]]:
        matching, cursor = self._filter(wanted), None
        while True:
            page = self.client.run_sync(self.client.jobs(matching, cursor))
            yield from map(self._info, page.items)
            if not (cursor := page.next):
                return

    async def enqueue_many(self, jobs: Iterable[Prepared] | AsyncIterable[Prepared]) -> int:
        """Enqueues any number of prepared jobs, in order and in batches. Returns how many."""
        return await enqueue_all(jobs, self.client.enqueue)

    def enqueue_many_sync(self, jobs: Iterable[Prepared]) -> int:
        return enqueue_all_sync(jobs, self.client.enqueue_sync)

    async def close(self) -> None:
        """Closes this event loop's connection. The next use opens another."""
        await self.client.close()

    def declaration(self) -> Declaration:
        for (kind, name), declared in self._declared.items():
            if kind == "type":
                declared.args_schema = self.types[name].signature.args_schema
                self._check_references(declared)
        afters = {
            name: each.defaults.get("after")
            for (kind, name), each in self._declared.items()
            if kind == "task"
        }
        for name, after in afters.items():
            if after and after not in afters:
                raise Invalid(f"task {name}: after: {unknown('task', after, afters)}")
            layers.check_after(name, afters.get)
        return Declaration.of(self.version, [self._declared[key] for key in sorted(self._declared)])

    def _filter(self, wanted: FilterKeywords) -> JobFilter:
        if "app" in wanted:
            raise Invalid(f'unknown filter "app": these calls concern only the jobs of {self.name}')
        return JobFilter.for_action(by_name(wanted) | {"app": self.name})

    def _info(self, job: api.Job) -> JobInfo[Any]:
        return info_of(job, self.types[job.type].signature if job.type in self.types else None)

    def _check_renaming(self, name: str, aliases: Sequence[str], upgrade: Upgrade | None) -> None:
        if isinstance(aliases, str):
            raise Invalid(f"type {name}: aliases: give a list, like [{quoted(aliases)}]")
        if upgrade is not None and (not callable(upgrade) or inspect.iscoroutinefunction(upgrade)):
            raise Invalid(f"type {name}: upgrade: give a plain function from old arguments to new ones")
        names = [name, *aliases]
        for each in names:
            if names.count(check_name("type", each)) > 1:
                raise Invalid(f'type {name}: aliases: it has the name "{each}" twice')
            if each in self.types and self.types[each].name != name:
                raise Invalid(f'type {name}: "{each}" is a name of type {self.types[each].name} already')

    def _check_references(self, declared: Declared) -> None:
        try:
            for kind in ("queue", "limit"):
                if (named := declared.defaults.get(kind)) and (kind, named) not in self._declared:
                    known = [name for each, name in self._declared if each == kind]
                    raise Invalid(
                        f"{kind}: {unknown(kind, named, known, f'Declare it with app.{kind}(...)')}"
                    )
            if field := declared.defaults.get("key_field"):
                layers.check_key_field(field, declared.args_schema or {})
        except Invalid as error:
            raise Invalid(f"type {declared.name}: {error}") from None

    def _declare(self, kind: Kind, name: str, settings: Mapping[str, object]) -> Declared:
        if (kind, check_name(kind, name)) in self._declared:
            raise Invalid(
                f'app {self.name} has a {kind} named "{name}" already: give one of them another `name`'
            )
        defaults = layers.declared_defaults(self.name, kind, name, by_name(settings))
        declared = self._declared[kind, name] = Declared(kind=kind, name=name, defaults=defaults)
        return declared
