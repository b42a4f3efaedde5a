"""Finds flows that wait for themselves by way of lanes, dependencies and other flows, and frees them.

`deadlocks.py` refuses a child that would wait directly for its own flow. A longer circle can close at any
time, as when a lane moves on or a job is retried. So it is looked for in a snapshot, outside any turn.

Handlers that await a `result()` hold a slot while they wait, and are the concern of the package `waits`.
"""

import secrets
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from asyncpg import Connection, Record

from jobyard.bus import Bus
from jobyard.messages import subjects
from jobyard.messages.codec import encode
from jobyard.messages.commands import BreakCircle
from jobyard.messages.jobs import Accepted
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.rules import is_over
from jobyard_scheduler.jobs.phases import Held
from jobyard_scheduler.jobs.transitions import ended
from jobyard_server.catalog.system_app import SYSTEM_ORIGIN
from jobyard_server.database.pool import Database
from jobyard_server.database.statements import Statements

sql = Statements(__file__)

_FLOWS_A_ROUND, _MOST_JOBS_FOLLOWED, _CIRCLES_A_ROUND = 100, 20_000, 100
_MOST_STEPS_TOLD = 6


class CircleSearch:
    """Each round starts from the next few flows that other jobs may be waiting for."""

    def __init__(self, database: Database, bus: Bus) -> None:
        self._database, self._bus, self._after = database, bus, 0

    async def take_round(self, apps: Collection[str]) -> None:
        async with self._database.connection() as connection:
            ids = await sql.flows.value(connection, apps=list(apps), after=self._after, most=_FLOWS_A_ROUND)
            circles = await circles_from(connection, ids) if ids else []
        self._after = ids[-1] if len(ids) == _FLOWS_A_ROUND else 0
        for app, command in circles:
            await self._bus.request(subjects.scheduler(app, "command"), encode(command), Accepted)


async def circles_from(connection: Connection, ids: list[int]) -> list[tuple[str, BreakCircle]]:
    """The command that breaks each circle which these jobs are in or wait for, with its app."""
    jobs = {job["id"]: job for job in await sql.jobs.rows(connection, ids=ids, most=_MOST_JOBS_FOLLOWED)}
    commands = []
    for circle in _circles(jobs):
        why = _why(jobs, circle)
        command = BreakCircle(origin=SYSTEM_ORIGIN, key=secrets.token_hex(12), job_ids=circle, why=why)
        commands.append((jobs[circle[0]]["app"], command))
    return commands


async def break_circle(turn: Turn, command: BreakCircle) -> Accepted:
    """Does nothing if someone has ended one of its jobs meanwhile."""
    jobs = {job.id: job for job in await turn.load(command.job_ids)}
    child = jobs.get(command.job_ids[0])
    is_whole = len(jobs) == len(command.job_ids) and not any(map(is_over, jobs.values()))
    if not (is_whole and child and isinstance(child.phase, Held)):
        return Accepted([], [])
    change(turn, child, ended(child, turn, "failed", "deadlock", error=command.why))
    return Accepted([child.id], [])


def _circles(jobs: dict[int, Record]) -> Iterator[list[int]]:
    """Each begins with the child to fail: the newest, if possible not one that has children of its own."""
    waits_for = {job_id: job["waits_for"] for job_id, job in jobs.items()}
    for _ in range(_CIRCLES_A_ROUND):
        try:
            TopologicalSorter(waits_for).prepare()
            return
        except CycleError as error:
            circle: list[int] = error.args[1][:0:-1]
        children = [
            child
            for flow, child in pairwise([*circle, circle[0]])
            if child in jobs[flow]["children"] and jobs[child]["state"] == "waiting"
        ]
        first = max(children or circle, key=lambda each: (jobs[each]["reason"] != "children", each))
        del waits_for[first]
        if children:
            yield circle[circle.index(first) :] + circle[: circle.index(first)]


def _why(jobs: dict[int, Record], circle: list[int]) -> str:
    """Without ids, since the other jobs may be another tenant's."""
    steps = [_step(jobs[job_id], other) for job_id, other in pairwise([*circle, circle[0]])][:-1]
    if len(steps) > _MOST_STEPS_TOLD:
        steps[_MOST_STEPS_TOLD:] = ["waits for others"]
    way = "".join(f" {step}, which" for step in steps)
    return f"this job{way} waits for it as its child, so none could end: change a queue, key or dependency"


def _step(job: Record, other: int) -> str:
    if other in job["children"]:
        return "waits for a child"
    return "is in a lane behind a job" if other == job["first_in_lane"] else "depends on a job"
