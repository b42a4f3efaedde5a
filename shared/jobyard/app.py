"""An app: a named set of job types, tasks and queues."""

import inspect
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack, overload

from jobyard.callables import check_gives_context_manager, check_hook
from jobyard.client.batches import Prepared, enqueue_all, enqueue_all_sync
from jobyard.client.client import Client
from jobyard.context import Context
from jobyard.conversion.codecs import Codecs, checked_codecs
from jobyard.decorators import Decorator, Implementer
from jobyard.definitions import Definitions
from jobyard.errors import Invalid
from jobyard.job_info import JobInfo, info_of
from jobyard.job_type import JobType
from jobyard.keywords import AppKeywords, FilterKeywords, QueueKeywords, TaskKeywords, TypeKeywords
from jobyard.messages import api
from jobyard.messages.declarations import Declaration
from jobyard.messages.jobs import JobFilter
from jobyard.messages.settings import RunSettings, TypeSettings
from jobyard.names import Named, by_name, check_name, quoted
from jobyard.parameters import check_takes, parameters_for_callers
from jobyard.signature import Signature, Upgrade

P = ParamSpec("P")
R = TypeVar("R")

Middleware = Callable[[Context], AbstractContextManager[object] | AbstractAsyncContextManager[object]]
Lifespan = AbstractAsyncContextManager[object] | Callable[..., AbstractAsyncContextManager[object]]

# A task in code is also a type. These settings go to the type alone.
_ONLY_OF_TYPES = set(TypeSettings.__struct_fields__) - set(RunSettings.__struct_fields__)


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
        codecs: Codecs | None = None,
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
        self.codecs = checked_codecs(codecs or {})
        self._definitions, self._stubs = Definitions(name), set[str]()
        self._definitions.add("app", name, settings)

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
        supplied: Sequence[str] = (),
        stub: bool = False,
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
        supplied: Sequence[str] = (),
        stub: bool = False,
        aliases: Sequence[str] = (),
        upgrade: Upgrade | None = None,
        **settings: Unpack[TypeKeywords],
    ) -> Any:
        """Makes a function a job type. A coroutine runs in the executor, a plain `def` in a child process.

        Callers leave out the parameters that a decorator has `supplied`. A `stub` gets its handler from
        `implement`.

        It also runs the jobs of its `aliases`, which are its earlier names. `upgrade` maps the stored
        arguments of those jobs to new ones, and those of any other job if they do not fit.
        """

        def decorate(function: Callable[..., Any]) -> JobType[..., Any]:
            if not (own_name := name or getattr(function, "__name__", None)):
                raise Invalid(f"{function!r} has no name of its own: write app.job(name=...)(handler)")
            self._check_renaming(own_name, aliases, upgrade)
            signature = Signature(
                own_name, function, codecs=self.codecs, supplied=supplied, aliases=aliases, upgrade=upgrade
            )
            declared = self._definitions.add("type", own_name, settings)
            declared.aliases, declared.upgrades = sorted(aliases), upgrade is not None
            if stub:
                self._stubs.add(own_name)
            return self._add_type(own_name, function, signature)

        return decorate(handler) if handler else decorate

    @overload
    def task(
        self, handler: Callable[Concatenate[Context, P], Coroutine[Any, Any, R]], /
    ) -> JobType[P, R]: ...
    @overload
    def task(self, handler: Callable[Concatenate[Context, P], R], /) -> JobType[P, R]: ...
    @overload
    def task(
        self,
        /,
        *,
        name: str | None = None,
        supplied: Sequence[str] = (),
        stub: bool = False,
        **settings: Unpack[TaskKeywords],
    ) -> Decorator: ...
    def task(
        self,
        handler: Any = None,
        /,
        *,
        name: str | None = None,
        supplied: Sequence[str] = (),
        stub: bool = False,
        **settings: Unpack[TaskKeywords],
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
            job_type = self.job(name=name, supplied=supplied, stub=stub, **of_type)(function)
            if required := job_type.signature.required:
                raise Invalid(
                    f"task {job_type.name}: a schedule gives no arguments, so `{required[0]}` needs a default"
                )
            of_task = {key: value for key, value in given.items() if key not in _ONLY_OF_TYPES}
            self._definitions.add("task", job_type.name, of_task)
            job_type._is_task = True
            return job_type

        return decorate(handler) if handler else decorate

    def implement(self, stub: JobType[P, R], /, *, supplied: Sequence[str] = ()) -> Implementer[P, R]:
        """Gives a stub its handler, in a module that only executors need to import."""
        name = getattr(stub, "name", None)
        if name not in self._stubs or stub._client is not self.client:
            raise Invalid(f"implement: {stub!r} is not a stub of app {self.name}, or has a handler already")

        def decorate(handler: Callable[..., Any]) -> Any:
            check_takes(
                stub.name, parameters_for_callers(stub.name, handler, supplied), stub.signature.parameters
            )
            job_type = self._add_type(stub.name, handler, stub.signature)
            job_type._is_task = stub._is_task
            self._stubs.remove(stub.name)
            return job_type

        return decorate

    def queue(self, name: str, **settings: Unpack[QueueKeywords]) -> Named:
        """A first-in, first-out line, which keys split into lanes. Give it to `@app.job(queue=...)`."""
        self._definitions.add("queue", name, settings)
        return Named(name)

    def limit(
        self,
        name: str,
        *,
        rate: str | None = None,
        concurrency: int | None = None,
        per_tenant: bool = False,
        key_field: str | None = None,
    ) -> Named:
        """Caps the starts, as in "100/1m", and the running jobs of all types with `@app.job(limit=...)`.

        Each tenant has it to itself with `per_tenant`, and each value of an argument with `key_field`.
        """
        settings = {"rate": rate, "concurrency": concurrency, "per_tenant": per_tenant}
        self._definitions.add("limit", name, settings | {"key_field": key_field})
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
        for name in self._stubs:
            raise Invalid(
                f"type {name} is only a stub: load the app from a module that also imports its @app.implement"
            )
        return self._definitions.declaration(self.version, lambda name: self.types[name].signature.check())

    def _add_type(self, name: str, handler: Callable[..., Any], signature: Signature) -> JobType[..., Any]:
        job_type: JobType[..., Any] = JobType(self.client, name, handler, signature)
        self.types |= {name: job_type} | {alias: job_type._under(alias) for alias in signature.aliases}
        return job_type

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
