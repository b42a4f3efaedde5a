"""Why one job waits, the way out, and when it will start."""

from dataclasses import dataclass, field
from math import inf

from jobyard.messages.api import ClosedGate, Explanation, JobSummary
from jobyard_overview.access import Caller
from jobyard_overview.waiting.flow_waits import explain_flow
from jobyard_overview.waiting.forecast import Forecast
from jobyard_overview.waiting.line import Line, lane_of
from jobyard_overview.waiting.outlook import Facts, time_in
from jobyard_overview.waiting.ways_out import closed_gate, free_held_places, way_out
from jobyard_server.database.statements import Statements
from jobyard_server.reading.flow_details import FLOW_REASONS

sql = Statements(__file__)

# Beyond these, a chain of dependencies and lanes is taken to be ready.
_MOST_JOBS_FOLLOWED = 40
_MOST_LINES_COUNTED = 2
_NOT_IN_LINE = ("scheduled", "debounce", "retry", "dependency", "unknown")


@dataclass
class _Prospect:
    seconds: float = 0
    ahead: int | None = None
    blocked_by: list[int] = field(default_factory=list)


async def explain(line: Line, caller: Caller, job: JobSummary) -> Explanation:
    """The expected start allows for all jobs. Nothing else shows one that the caller may not see."""
    if job.state != "waiting":
        return Explanation(reason=None, message=job.detail)
    if job.flow and job.reason in FLOW_REASONS:
        return await explain_flow(line, caller, job, job.flow)
    [facts] = await line.facts([job.id])
    forecast = await line.forecast(job.app)
    prospect = await _Inquiry(line, forecast, caller).prospect(facts, is_asked_about=True)
    expected = time_in(prospect.seconds, line.situation.now)
    sentences = [job.detail.rstrip(".")]
    if job.reason == "concurrency_limit" and (held := forecast.limits.held_in_its_way(facts)):
        prospect.blocked_by = [each["id"] for each in held if caller.sees_job(each)]
        sentences.append(free_held_places(prospect.blocked_by))
    sentences.append(way_out(caller, job.reason, facts, forecast, prospect.ahead, is_stuck=not expected))
    if expected and job.deadline and expected >= job.deadline:
        sentences.append("As things stand, its deadline will pass first")
    closed = closed_gate(job.reason, facts, line.situation)
    gate = closed.key if closed else None
    return Explanation(
        reason=job.reason,
        message=". ".join(filter(None, sentences)) + ".",
        ahead=None if job.reason in _NOT_IN_LINE else prospect.ahead,
        blocked_by=prospect.blocked_by,
        expected_start=expected,
        gate=gate
        and ClosedGate(kind=gate.kind, owner=gate.owner, name=gate.name, per_tenant=gate.tenant is not None),
    )


class _Inquiry:
    """Follows a job's lane and dependencies back to jobs that run or stand in the line."""

    def __init__(self, line: Line, forecast: Forecast, caller: Caller) -> None:
        self._line, self._forecast, self._caller = line, forecast, caller
        self._jobs_left, self._lines_left = _MOST_JOBS_FOLLOWED, _MOST_LINES_COUNTED - 1

    async def prospect(self, job: Facts, *, is_asked_about: bool = False) -> _Prospect:
        in_lane = await self._in_lane(job) if job["lane_role"] == "behind" else None
        parents = await self._after_parents(job) if job["waits_for"] else None
        released = max((each.seconds for each in (in_lane, parents) if each), default=0)
        is_counted = released < inf and (is_asked_about or (job["due_at"] and self._lines_left > 0))
        if is_counted and not is_asked_about:
            self._lines_left -= 1
        jobs_ahead = await self._line.jobs_ahead_of(job, self._caller.jobs()) if is_counted else []
        outlook = self._forecast.start(job, jobs_ahead, released)
        held = in_lane or parents or _Prospect(ahead=outlook.ahead)
        return _Prospect(outlook.seconds, held.ahead, held.blocked_by)

    async def _end_of(self, job: Facts, lane_rate: int | None = None) -> float:
        if job["state"] == "running":
            return self._forecast.end_of_running(job["id"], lane_rate)
        if job["state"] != "waiting":
            return inf
        self._jobs_left -= 1
        start = (await self.prospect(job)).seconds if self._jobs_left > 0 else 0
        return start + self._forecast.step_in_lane(job["type"], lane_rate)

    async def _in_lane(self, job: Facts) -> _Prospect:
        visible = self._caller.jobs()
        place = {name: job[name] for name in ("app", "queue", "lane_position")}
        place |= {"tenant": job["lane_tenant"] or "", "key": job["key"] or ""}
        first_id = await sql.first_in_lane.value(self._line.connection, **place)
        if first_id is None:
            return _Prospect(ahead=0)
        rows = await sql.ahead_in_lane.filled(visible=str(visible)).rows(
            self._line.connection, **place, **visible.values
        )
        stopper_ids = [row["stopper"] for row in rows if row["stopper"]]
        first, *stoppers = await self._line.facts([first_id, *stopper_ids])
        rate = (await self._line.lane_rates(job["app"], [job]))[lane_of(job)]
        steps = [
            self._forecast.step_in_lane(row["type"], rate) * row["behind"] for row in rows if row["behind"]
        ]
        seconds = await self._end_of(first, rate) + sum(steps)
        for row in rows:
            if row["run_at"]:
                seconds = max(seconds, self._forecast.until(row["run_at"]))
        blocked_by = list(
            dict.fromkeys(each["id"] for each in (first, *stoppers) if self._caller.sees_job(each))
        )
        return _Prospect(inf if stoppers else seconds, sum(row["visible"] for row in rows), blocked_by)

    async def _after_parents(self, job: Facts) -> _Prospect:
        parents = await sql.parents.rows(self._line.connection, ids=job["waits_for"])
        seconds = max((self._forecast.ends.get(each["id"], 0) for each in parents), default=0)
        if parents and parents[0]["state"] == "waiting":
            [last] = await self._line.facts([parents[0]["id"]])
            seconds = max(seconds, await self._end_of(last))
        return _Prospect(seconds, None, sorted(each["id"] for each in parents if self._caller.sees_job(each)))
