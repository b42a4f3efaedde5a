"""The calls that make jobs: `run`, `run_all` and `undo`."""

from collections.abc import AsyncIterable, Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from jobyard import limits
from jobyard.errors import Deadlock, JobFailed, JobyardError
from jobyard.flows.errors import noting_errors, raise_if_failed
from jobyard.flows.outcomes import Outcomes
from jobyard.flows.replay import Replay
from jobyard.messages.flows import Call, CallKind, StoredCall
from jobyard.names import quoted

if TYPE_CHECKING:
    from jobyard.client.batches import Prepared
    from jobyard.job_type import JobType

# A page leaves room in an offer for the reports of other attempts.
_PAGE_JOBS, _PAGE_BYTES = 1_000, 400 * limits.KIB


async def undo(replay: Replay, name: str, job: "Prepared", *, blocks: bool) -> None:
    with replay.calling("undo", name, blocks=blocks):
        if stored := await replay.recall("undo", name):
            raise_if_failed(replay, stored)
            return
        await _store(replay, "undo", name, [job])
        replay.passed()


async def run(replay: Replay, name: str, job: "Prepared", *, blocks: bool) -> Any:
    with replay.calling("run", name, blocks=blocks):
        signature = _type_of(replay, name, job).signature
        while True:
            stored = await _ended(replay, "run", name, [job])
            child = stored.child
            assert child
            if child.reason == "deadlock":
                raise replay.final(Deadlock(child.error))
            if child.state != "completed":
                raise replay.final(JobFailed(child.id, child.state, child.reason, child.error))
            try:
                return signature.decode_result(child.result)
            except JobyardError as error:
                replay.misfit(stored, error)


async def run_all(
    replay: Replay, name: str, jobs: "Iterable[Prepared] | AsyncIterable[Prepared]", *, blocks: bool
) -> Outcomes[Any]:
    with replay.calling("run_all", name, blocks=blocks):
        if hasattr(jobs, "job_type") or not isinstance(
            jobs, Iterable if blocks else (Iterable, AsyncIterable)
        ):
            replay.fail(f"ctx.run_all({quoted(name)}): give a list or a generator of prepared jobs")
        return Outcomes(replay, await _ended(replay, "run_all", name, jobs))


async def _ended(
    replay: Replay, kind: CallKind, name: str, jobs: "Iterable[Prepared] | AsyncIterable[Prepared]"
) -> StoredCall:
    """The stored call, once its children have ended. Only the first run iterates over `jobs`."""
    if stored := await replay.recall(kind, name):
        raise_if_failed(replay, stored)
        return stored
    if await _store(replay, kind, name, jobs):
        return await replay.wait()
    return StoredCall(replay.position - 1, kind, name)


async def _store(
    replay: Replay, kind: CallKind, name: str, jobs: "Iterable[Prepared] | AsyncIterable[Prepared]"
) -> int:
    """Stores the jobs in pages. None starts until the last page is stored, so a retry can send all again."""
    replay.check_new(kind, name)
    call, size = Call(0, kind, name, more=True), 0

    async def add(job: "Prepared") -> None:
        nonlocal call, size
        client = _type_of(replay, name, job)._client
        for check in job.checks:
            if replay.blocks:
                client.run_sync(check())
            else:
                await check()
        if len(call.jobs) == _PAGE_JOBS or (call.jobs and size + len(job.json) > _PAGE_BYTES):
            await replay.store(call, finishes=False)
            call, size = Call(0, kind, name, first=call.first + len(call.jobs), more=True), 0
        call.jobs.append(Raw(job.json))
        size += len(job.json)

    with noting_errors(replay, call):
        if isinstance(jobs, Iterable) and (replay.blocks or not isinstance(jobs, AsyncIterable)):
            for job in jobs:
                await add(job)
        else:
            async for job in jobs:
                await add(job)
        call.more = False
        await replay.store(call)
    return call.first + len(call.jobs)


def _type_of(replay: Replay, name: str, job: "Prepared") -> "JobType[..., Any]":
    job_type: JobType[..., Any] | None = getattr(job, "job_type", None)
    if not job_type:
        replay.fail(f"{quoted(name)}: give what `.prepare()` returns, not {type(job).__name__}")
    if job.conn is not None:
        replay.fail(f"{quoted(name)}: a flow's jobs are stored with its call, so leave out `conn`")
    replay.types.setdefault(job_type.name, job_type)
    return job_type
