"""Keeps `job_counts` right, from the rows that a turn changes. Nothing of it is kept in memory."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Ready, Reserved
from jobyard_server.database.statements import Statements, Writes

sql = Statements(__file__)


def add_writes(writes: Writes, turn: Turn) -> None:
    changes = _by_kind(turn.jobs.values())
    changes.subtract(_by_kind(turn.stored.values()))
    rows = [(*kind, jobs) for kind, jobs in changes.items() if jobs]
    writes.add_any(sql.add, rows, app=turn.app, now=turn.now)


def _by_kind(jobs: Iterable[Job | None]) -> Counter[tuple[Any, ...]]:
    return Counter(
        [
            (job.type, job.queue or "", job.slots, job.priority, job.newest_only, job.system, _placement(job))
            for job in jobs
            if job is not None and job.phase.state == "waiting"
        ]
    )


def _placement(job: Job) -> str:
    phase = job.phase
    if type(phase) is Reserved:
        phase = phase.ready
    return "held" if type(phase) is not Ready else "timed" if phase.reason else "ready"
