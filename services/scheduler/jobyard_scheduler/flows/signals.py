"""Keeps signals until a handler takes them, and wakes the flows that wait for one."""

from msgspec import json

from jobyard import limits
from jobyard.errors import Conflict, Invalid, TooLarge
from jobyard.messages.commands import Signal
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows import rules
from jobyard_scheduler.flows.changes import NewSignal
from jobyard_scheduler.jobs.admission import duplicate_of
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Finished
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


async def send(turn: Turn, job: Job, command: Signal) -> None:
    if isinstance(job.phase, Finished):
        raise Conflict(f"job {job.id} has ended as {job.state}, and takes no more signals")
    value = bytes(command.value)
    [(untaken, schema)] = await sql.obstacles.rows(
        await turn.connection(), job_id=job.id, name=command.name, value=value
    )
    untaken += len(turn.flows.signals[job.id])
    untaken -= sum(each.job_id == job.id for each in turn.flows.used_signals)
    if untaken >= limits.UNTAKEN_SIGNALS:
        raise TooLarge(f"job {job.id} has reached the limit of 1,000 signals that it has yet to take")
    # The table may show a wait that this turn has ended or replaced.
    is_same_wait = job.flow and (job.id, job.flow.calls) not in turn.flows.calls
    if schema and is_same_wait and rules.awaits(job, command.name):
        raise Invalid(f"value: it does not fit what job {job.id} waits for, whose JSON Schema is {schema}")
    _keep(turn, job, NewSignal(job.id, turn.now, command.name, command.origin.started_by, value))


async def admit_signals(turn: Turn) -> None:
    """Those from the inbox. Their senders have been told that they are accepted, so none is refused."""
    if not (rows := turn.flows.sent_by_sql):
        return
    jobs = {job.id: job for job in await turn.load(row["existing_id"] for row in rows)}
    originals = {job.id: original for job in jobs.values() if (original := duplicate_of(job))}
    jobs |= {job.id: job for job in await turn.load(originals.values())}
    for row in rows:
        turn.admitted.append(row["id"])
        # The sender may have enqueued the job by SQL too, and not know that it has become a duplicate.
        job_id = originals.get(row["existing_id"], row["existing_id"])
        if not (job := turn.jobs.get(job_id) or jobs.get(job_id)) or turn.work.broken == ("inbox", row["id"]):
            continue
        signal = NewSignal(
            job.id, row["created_at"], row["options"]["signal"], row["started_by"], row["args"]
        )
        if isinstance(job.phase, Finished):
            error = f"the job had ended as {job.state} by the time that this signal's transaction committed"
            signal = signal._replace(state="set_aside", error=error)
        _keep(turn, job, signal)


def _keep(turn: Turn, job: Job, signal: NewSignal) -> None:
    turn.flows.signals[job.id].append(signal)
    if signal.state == "untaken" and rules.awaits(job, signal.name):
        change(turn, job, rules.woken(job, turn.now))


async def with_untaken(turn: Turn, names: dict[int, list[str]]) -> set[int]:
    """Those of the jobs that have a signal of one of their names. A turn asks this before it adds any."""
    if not names:
        return set()
    wanted = [(job_id, json.encode(each)) for job_id, each in names.items()]
    return {row["job_id"] for row in await sql.untaken.over(await turn.connection(), wanted)}
