"""A handler with its settings: what `@app.job` returns."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from msgspec import Raw, structs

from jobyard.callables import check_not_generator, is_async
from jobyard.client.batches import Check, Prepared
from jobyard.client.client import Client
from jobyard.client.recorders import Recorded
from jobyard.context import Context, Running
from jobyard.errors import Invalid
from jobyard.job import Job
from jobyard.messages.codec import convert, encode
from jobyard.messages.fields import Id
from jobyard.messages.jobs import Accepted, JobOptions, NewJob
from jobyard.names import Named, by_name
from jobyard.options import JobKeywords
from jobyard.signature import Signature
from jobyard.tracing import sending, traceparent_of

if TYPE_CHECKING:
    from opentelemetry.trace import Span

P = ParamSpec("P")
R = TypeVar("R")

_INHERITED = ("tenant", "owner")
_LARGEST_COPY = 4 * 1024


class JobType(Named, Generic[P, R]):
    def __init__(self, client: Client, name: str, handler: Callable[..., Any], signature: Signature) -> None:
        super().__init__(name)
        self.handler = handler
        check_not_generator(name, handler, "return a list in place of `yield`")
        self.is_coroutine = is_async(handler)
        self.signature = signature
        self.__doc__ = handler.__doc__
        self._client = client
        self._given: dict[str, Any] = {}
        self._template = NewJob(app=client.app, type=name)
        self._conn: object = None
        self._checks: tuple[Check, ...] = ()
        self._is_task = False

    def __repr__(self) -> str:
        return f"<job type {self._client.app}.{self.name}>"

    def __call__(self, ctx: Context, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Calls the handler here and now, as a test would."""
        call = partial(self.handler, ctx, *args, **kwargs)
        # A test may give a mock.
        return ctx._call_handler(self, call) if issubclass(type(ctx), Context) else call()

    def options(self, **options: Unpack[JobKeywords]) -> Self:
        """A copy whose jobs have these options too. With `conn`, they join that connection's transaction."""
        changed = copy.copy(self)
        changed._conn = options.pop("conn", self._conn)
        changed._given = given = self._given | by_name(options)
        for name, own in (("tenant", None), ("owner", self.name)) if self._is_task else ():
            if given.get(name) not in (None, own):
                raise Invalid(f"{name}: to enqueue {self.name} is to run that task now: leave it out")
        if type(given.get("key")) is int:
            given["key"] = str(given["key"])
        if isinstance(parents := given.get("depends_on"), Iterable) and not isinstance(parents, str):
            parents = list(parents)
            given["depends_on"] = [parent.id if isinstance(parent, Job) else parent for parent in parents]
        if "depends_on" in options:
            handles = parents if isinstance(parents, list) else []
            changed._checks = tuple(
                job._check for job in handles if isinstance(job, Job) and job._is_in_doubt
            )
        checked = structs.asdict(convert(changed._given, JobOptions, "option"))
        changed._template = NewJob(app=self._client.app, type=self.name, **checked)
        return changed

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Prepared[R]:
        """A checked job for `app.enqueue_many`, or for a flow's `run`, `run_all` and `undo`."""
        return self._prepare(args, kwargs, None)

    async def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Returns once the job is stored, or with `conn`, once it is in that transaction."""
        with sending(self._client.app, self.name, self._traceparent()) as span:
            if self._conn is None and not self._checks and self._client.is_busy:
                prepare = _without_a_large_copy(partial(self._prepare, args, kwargs, span))
                accepted = await self._client.enqueue_in_turn(lambda: [prepare()])
            else:
                accepted = await self._client.enqueue([self._prepare(args, kwargs, span)])
            return self._job(accepted, span)

    def enqueue_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        with sending(self._client.app, self.name, self._traceparent()) as span:
            return self._job(self._client.enqueue_sync([self._prepare(args, kwargs, span)]), span)

    def job(self, job_id: int) -> Job[R]:
        """An earlier job of this type. With any other job's id, its methods raise `NotFound`."""
        # Awaited jobs are looked up together, so a bad id would have all of them refused.
        try:
            job_id = convert(job_id, Id, strict=False)
        except Invalid as error:
            raise Invalid(f"{job_id!r} is not a job's id: {error}") from None
        return Job(self._client, self.signature, job_id, existing=True, _claimed_type=self.name)

    def _under(self, alias: str) -> Self:
        """What runs the jobs that were enqueued under an old name."""
        renamed = copy.copy(self)
        renamed.signature = self.signature.under(alias)
        return renamed

    def _traceparent(self) -> str | None:
        return self._template.traceparent if "traceparent" in self._given else Running.traceparent()

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any], span: "Span | None") -> Prepared:
        job = copy.copy(self._template)
        try:
            job.args = Raw(self.signature.encode_args(args, kwargs))
        except Invalid as error:
            for name in kwargs.keys() & JobKeywords.__annotations__:
                if f'unknown argument "{name}"' in str(error):
                    raise Invalid(f"{error}. For the job's option, use .options({name}=...)") from None
            raise
        job.traceparent = traceparent_of(span) if span else self._traceparent()
        if not self._is_task and (parent := Running.host()):
            for name in _INHERITED:
                if name not in self._given:
                    setattr(job, name, getattr(parent.lease, name))
        return Prepared(job.app, encode(job), self._conn, self._checks, self)

    def _job(self, accepted: Accepted, span: "Span | None") -> Job[R]:
        if span:
            span.set_attribute("messaging.message.id", str(accepted.ids[0]))
        uncommitted, recorded = self._conn is not None, isinstance(accepted, Recorded)
        return Job(
            self._client, self.signature, accepted.ids[0], bool(accepted.existing), uncommitted, recorded
        )


def _without_a_large_copy(prepare: Callable[[], Prepared]) -> Callable[[], Prepared]:
    """Thousands of enqueues may wait their turn. To save memory, a large job is encoded again when sent."""
    job = prepare()
    if len(job.json) <= _LARGEST_COPY:
        return lambda: job
    checksum = hash(job.json)

    def prepare_again() -> Prepared:
        if hash((again := prepare()).json) != checksum:
            raise Invalid("its arguments were changed before the enqueue had returned: give it a copy")
        return again

    return prepare_again
