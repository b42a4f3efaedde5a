"""Why one job waits, the way out, and when it will start."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from asyncpg import Connection, Record

from jobyard.messages.api import ClosedGate, Explanation, JobSummary
from jobyard_overview.access import Caller
from jobyard_overview.waiting.census import MOST_COUNTED, take_census
from jobyard_overview.waiting.facts import Facts, lane_of, read_facts, read_spacings, seconds_until, time_in
from jobyard_overview.waiting.flow_waits import explain_flow
from jobyard_overview.waiting.forecast import Forecast, Outlook
from jobyard_overview.waiting.ways_out import closed_gate, free_held_places, way_out
from jobyard_server.database.planner import by_indexes
from jobyard_server.database.statements import Statements
from jobyard_server.reading.flow_details import FLOW_REASONS
from jobyard_server.situation import Situation

sql = Statements(__file__)

# Beyond these, a chain of dependencies and lanes is taken to be ready.
_MOST_JOBS_FOLLOWED = 40
_MOST_SIMULATIONS = 2
_NOBODY_AHEAD = ("scheduled", "debounce", "retry", "dependency", "unknown")


@dataclass
class _Prospect:
    outlook: Outlook
    blocked_by: list[int] = field(default_factory=list)


async def explain(
    connection: Connection, situation: Situation, caller: Caller, job: JobSummary
) -> Explanation:
    """The expected start allows for all jobs. Nothing else shows one that the caller may not see."""
    if job.state != "waiting":
        return Explanation(reason=None, message=job.detail)
    if job.flow and job.reason in FLOW_REASONS:
        return await explain_flow(connection, caller, job, job.flow)
    async with by_indexes(connection):
        [facts] = await read_facts(connection, [job.id])
        forecast = await Forecast.read(
            connection, situation, (await take_census(connection, [job.app]))[job.app]
        )
        prospect = await _Inquiry(connection, forecast, caller).prospect(facts, is_asked_about=True)
    outlook = Outlook(prospect.outlook.seconds) if job.reason in _NOBODY_AHEAD else prospect.outlook
    expected = time_in(outlook.seconds, situation.now)
    sentences = [job.detail.rstrip(".")]
    if job.reason == "concurrency_limit" and (held := forecast.held_in_its_way(facts)):
        prospect.blocked_by = [each["id"] for each in held if caller.sees_job(each)]
        sentences.append(free_held_places(prospect.blocked_by))
    sentences.append(way_out(caller, job.reason, facts, forecast, outlook))
    if expected and job.deadline and expected >= job.deadline:
        sentences.append("As things stand, its deadline will pass first")
    closed = closed_gate(job.reason, facts, situation)
    gate = closed.key if closed else None
    return Explanation(
        reason=job.reason,
        message=". ".join(filter(None, sentences)) + ".",
        ahead=outlook.ahead,
        ahead_is_lower_bound=outlook.has_more_ahead,
        blocked_by=prospect.blocked_by,
        expected_start=expected,
        gate=gate
        and ClosedGate(kind=gate.kind, owner=gate.owner, name=gate.name, per_tenant=gate.tenant is not None),
    )


class _Inquiry:
    """Follows a job's lane and dependencies back to jobs that run or are ready."""

    def __init__(self, connection: Connection, forecast: Forecast, caller: Caller) -> None:
        self._connection, self._forecast, self._caller = connection, forecast, caller
        self._jobs_left, self._simulations_left = _MOST_JOBS_FOLLOWED, _MOST_SIMULATIONS - 1

    async def prospect(self, job: Facts, *, is_asked_about: bool = False) -> _Prospect:
        in_lane = await self._in_lane(job) if job["lane_role"] == "behind" else None
        parents = await self._after_parents(job) if job["waits_for"] else None
        released = max((each.outlook.seconds for each in (in_lane, parents) if each), default=0)
        held = in_lane or parents
        is_near = not (in_lane and in_lane.outlook.has_more_ahead)
        if is_near and (is_asked_about or (job["due_at"] and self._simulations_left > 0)):
            self._simulations_left -= not is_asked_about
            outlook = await self._forecast.start(job, released, self._caller.sees_job)
        else:
            outlook = Outlook(max(released, self._forecast.earliest(job)))
        return (
            _Prospect(held.outlook._replace(seconds=outlook.seconds), held.blocked_by)
            if held
            else _Prospect(outlook)
        )

    async def _end_of(self, job: Facts, spacing: float = 0) -> float:
        if job["state"] == "running":
            return self._forecast.end_of_running(job["id"], spacing)
        if job["state"] != "waiting":
            return inf
        self._jobs_left -= 1
        start = (await self.prospect(job)).outlook.seconds if self._jobs_left > 0 else 0
        return max(self._forecast.end_of(job, start), start + spacing)

    async def _in_lane(self, job: Facts) -> _Prospect:
        visible, forecast, lane = self._caller.jobs(), self._forecast, lane_of(job)
        rows = await sql.ahead_in_lane.filled(visible=str(visible)).rows(
            self._connection,
            app=job["app"],
            lane_position=job["lane_position"],
            most=MOST_COUNTED,
            **lane._asdict(),
            **visible.values,
        )
        if not rows:
            return _Prospect(Outlook(0, 0))
        ids = [row[column] for column in ("first_id", "stopper") for row in rows if row[column]]
        first, *stoppers = await read_facts(self._connection, ids)
        spacing = (await read_spacings(self._connection, forecast.workload.catalog, [job]))[lane]
        behind = sum(
            row["behind"] * max(forecast.end_of({"type": row["type"], "reason": None}, 0), spacing)
            for row in rows
            if row["behind"]
        )
        if has_more := sum(row["jobs"] for row in rows) == MOST_COUNTED:
            behind *= self._times_as_many(job, first, rows)
        run_at = max(
            (seconds_until(row["run_at"], forecast.situation.now) for row in rows if row["run_at"]), default=0
        )
        seconds = inf if stoppers else max(await self._end_of(first, spacing) + behind, run_at)
        blocked_by = dict.fromkeys(each["id"] for each in (first, *stoppers) if self._caller.sees_job(each))
        return _Prospect(Outlook(seconds, sum(row["visible"] for row in rows), has_more), list(blocked_by))

    def _times_as_many(self, job: Facts, first: Facts, counted: Sequence[Record]) -> float:
        """Jobs ahead of it, for each one counted, if their positions are as dense as those."""
        span = max(row["last_position"] for row in counted) - first["lane_position"]
        in_queue = sum(
            jobs for kind, jobs in self._forecast.census.held.items() if kind.queue == job["queue"]
        )
        return float(
            max(min((job["lane_position"] - first["lane_position"]) / span, in_queue / MOST_COUNTED), 1)
        )

    async def _after_parents(self, job: Facts) -> _Prospect:
        parents = await sql.parents.rows(self._connection, ids=job["waits_for"])
        seconds = max((self._forecast.end_of_running(each["id"]) for each in parents), default=0)
        if parents and parents[0]["state"] == "waiting":
            [last] = await read_facts(self._connection, [parents[0]["id"]])
            seconds = max(seconds, await self._end_of(last))
        return _Prospect(
            Outlook(seconds), sorted(each["id"] for each in parents if self._caller.sees_job(each))
        )
