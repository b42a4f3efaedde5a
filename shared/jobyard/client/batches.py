"""Cuts a stream of prepared jobs into batches that each fit one message."""

import asyncio
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from jobyard import limits
from jobyard.context import Running
from jobyard.errors import Invalid, Refused, Unavailable
from jobyard.tracing import sending

if TYPE_CHECKING:
    import typing_extensions

    from jobyard.job_type import JobType

    R_co = typing_extensions.TypeVar("R_co", covariant=True, default=Any)
else:
    R_co = TypeVar("R_co", covariant=True)

_MOST_JOBS = 2_000
_JOBS_BETWEEN_PAUSES = 50
_LONGEST_BUSY_SECONDS = 0.05

Check = Callable[[], Coroutine[Any, Any, None]]


class Prepared(NamedTuple, Generic[R_co]):
    """A checked job that has yet to be enqueued. Its type's parameter is that of its result."""

    app: str
    json: bytes
    conn: object
    checks: tuple[Check, ...] = ()
    """Each raises if a job in `depends_on` is not what its handle says."""
    job_type: "JobType[..., Any] | None" = None


class _Batcher:
    def __init__(self) -> None:
        self.batch: list[Prepared] = []
        self.stored = 0
        self._on_the_way: list[Prepared] = []
        self._size = 0

    def must_send_before(self, job: Prepared) -> bool:
        if not isinstance(job, Prepared):
            raise Invalid(f"enqueue_many takes what `.prepare()` returns, not {type(job).__name__}")
        if not self.batch:
            return False
        first = self.batch[0]
        full = len(self.batch) == _MOST_JOBS or self._size + len(job.json) > limits.MESSAGE_BYTES
        return full or job.app != first.app or job.conn is not first.conn

    def add(self, job: Prepared) -> None:
        self.batch.append(job)
        self._size += len(job.json) + 1

    def take(self) -> list[Prepared]:
        self._on_the_way, self.batch, self._size = self.batch, [], 0
        return self._on_the_way

    def sent(self) -> None:
        self.stored += len(self._on_the_way)
        self._on_the_way = []

    @contextmanager
    def traced(self) -> Iterator[None]:
        """One span for the whole stream, so that jobs which are prepared as it is read are its children."""
        with sending(None, None, Running.traceparent()) as span:
            try:
                yield
            finally:
                if span:
                    span.set_attribute("messaging.batch.message_count", self.stored)

    @contextmanager
    def saying_how_far(self) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            is_unsure = isinstance(error, Unavailable) and self._on_the_way
            unsure = f", and perhaps the next {len(self._on_the_way):,}" if is_unsure else ""
            raise type(error)(f"{error} (the first {self.stored:,} jobs are stored{unsure})") from None
        except Exception as error:
            error.add_note(f"The first {self.stored:,} jobs are stored.")
            raise


async def enqueue_all(
    jobs: Iterable[Prepared] | AsyncIterable[Prepared], send: Callable[[list[Prepared]], Awaitable[object]]
) -> int:
    """Each batch is prepared while the one before is being stored, and sent only once that one is."""
    batcher = _Batcher()
    storing: asyncio.Task[None] | None = None
    holds_the_loop, busy_since = not isinstance(jobs, AsyncIterable), time.monotonic()

    async def store(batch: list[Prepared]) -> None:
        await send(batch)
        batcher.sent()

    with batcher.traced(), batcher.saying_how_far():
        try:
            async for job in jobs if isinstance(jobs, AsyncIterable) else _one_by_one(jobs):
                if batcher.must_send_before(job):
                    if storing:
                        await storing
                    if batcher.batch[0].conn is None:
                        storing = asyncio.create_task(store(batcher.take()))
                    else:
                        # The jobs may come from a cursor on that same connection.
                        await store(batcher.take())
                    busy_since = time.monotonic()
                batcher.add(job)
                is_slow = holds_the_loop and time.monotonic() - busy_since > _LONGEST_BUSY_SECONDS
                if is_slow or len(batcher.batch) % _JOBS_BETWEEN_PAUSES == 0:
                    # A request takes many rounds of the loop, and would time out with a slow row in each.
                    await (asyncio.wait([storing]) if is_slow and storing else asyncio.sleep(0))
                    busy_since = time.monotonic()
        except Exception:
            # So that the count is right.
            if storing:
                await storing
            raise
        except BaseException:
            if storing and not storing.cancel() and not storing.cancelled():
                storing.exception()
            raise
        if storing:
            await storing
        if batcher.batch:
            await store(batcher.take())
    return batcher.stored


def enqueue_all_sync(jobs: Iterable[Prepared], send: Callable[[list[Prepared]], object]) -> int:
    batcher = _Batcher()
    with batcher.traced(), batcher.saying_how_far():
        for job in jobs:
            if batcher.must_send_before(job):
                send(batcher.take())
                batcher.sent()
            batcher.add(job)
        if batcher.batch:
            send(batcher.take())
            batcher.sent()
    return batcher.stored


async def _one_by_one(jobs: Iterable[Prepared]) -> AsyncIterable[Prepared]:
    for job in jobs:
        yield job
