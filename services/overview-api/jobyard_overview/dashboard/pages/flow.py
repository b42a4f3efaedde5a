"""What a flow adds to its job's page, and the list of all of its calls.

Each part reads a few rows, however many calls and children there are.
"""

from dataclasses import dataclass, replace

from jobyard.messages.api import JobQuery, JobSummary, Page, Paging
from jobyard.messages.steps import KeptSignal, Step
from jobyard_overview.dashboard import flow_buttons
from jobyard_overview.dashboard.buttons import Button
from jobyard_overview.dashboard.job_buttons import job_buttons
from jobyard_overview.dashboard.timeline import StepBar, step_bars
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.routes import flows
from jobyard_server.reading.flow_views import FlowReader, sql, unfinished_children
from jobyard_server.reading.job_views import visible_among

screens = Screens()

_LAST_CALLS, _SIGNALS, _UNDO_JOBS, _CHILDREN = 50, 20, 20, 5
_VALUE_CHARS = 1000
_BAD_ENDS = "failed,timed_out,canceled,skipped"


@dataclass
class Calls:
    bars: list[StepBar]
    rerun: dict[int, list[Button]]
    """By position."""
    value_chars: int
    """A value that is longer has been cut."""


@dataclass
class Children:
    """Those of the flow's last `run_all`, with a few that failed and a few that are unfinished."""

    step: Step
    jobs: list[JobSummary]
    buttons: list[Button]


@dataclass
class Undo:
    total: int
    steps: list[Step]
    retry: dict[int, list[Button]]
    """By the undo job's id."""
    buttons: list[Button]


@dataclass
class FlowParts:
    calls: Calls
    signals: Page[KeptSignal]
    signal_buttons: list[Button]
    children: Children | None
    undo: Undo | None


async def flow_parts(visit: Visit) -> FlowParts:
    """For any job, since a signal can come before the first call."""
    async with flows.reading_flow(visit) as whole:
        reader, job = replace(whole, value_chars=_VALUE_CHARS + 1), whole.job
        count = job.flow.calls if job.flow else 0
        steps = await reader.steps(range(max(count - _LAST_CALLS, 0), count))
        return FlowParts(
            await _calls(visit, reader, steps),
            await reader.signals(0, _SIGNALS),
            flow_buttons.signal_buttons(visit, job) if job.reason != "signal" else [],
            await _children(visit, reader) if steps else None,
            await _undo(visit, reader) if steps and job.finished_at and job.state != "completed" else None,
        )


@screens.add("/jobs/{id}/steps", "jobs", live=False)
async def show_steps(visit: Visit) -> View:
    """With `limit=1`, it shows the whole of that call's value."""
    query = visit.query(Paging)
    async with flows.reading_flow(visit) as whole:
        reader = whole if query.limit == 1 else replace(whole, value_chars=_VALUE_CHARS + 1)
        page = await flows.page_of_steps(reader, query)
        values = {"job": reader.job, "page": page, "calls": await _calls(visit, reader, page.items)}
    return View("steps.html", f"Calls of job {reader.job.id}", values)


async def _calls(visit: Visit, reader: FlowReader, steps: list[Step]) -> Calls:
    situation = reader.jobs.situation
    rerun = {
        step.position: flow_buttons.rerun_button(visit, reader.job, step, situation.catalogs)
        for step in await _first_of_their_names(reader, steps)
    }
    return Calls(step_bars(steps, situation.now), rerun, reader.value_chars - 1)


async def _first_of_their_names(reader: FlowReader, steps: list[Step]) -> list[Step]:
    """Of a flow that has ended. A rerun goes back to the first call of the name that it is given."""
    if not (steps and reader.job.finished_at):
        return []
    names = [step.name for step in steps]
    firsts = await sql.first_of_names.value(reader.jobs.connection, job_id=reader.job.id, names=names)
    return [step for step in steps if step.position in firsts]


async def _children(visit: Visit, reader: FlowReader) -> Children | None:
    job, jobs, ids = reader.job, reader.jobs, list[int]()
    position = await sql.last_run_all.value(jobs.connection, job_id=job.id)
    if position is None:
        return None
    [step] = await reader.steps([position])
    assert step.children
    if step.children.ended_badly:
        failed = await jobs.page_and_one(JobQuery(parent=job.id, state=_BAD_ENDS))
        rows = await sql.of_call.rows(jobs.connection, job_id=job.id, position=position, ids=failed)
        ids += [row["id"] for row in rows[:_CHILDREN]]
    if step.children.unfinished:
        ids += await unfinished_children(jobs.connection, jobs.caller, job.id, position, _CHILDREN)
    is_first = await _first_of_their_names(reader, [step])
    buttons = flow_buttons.children_buttons(visit, job, step, jobs.situation.catalogs) if is_first else []
    return Children(step, await jobs.summaries(ids), buttons)


async def _undo(visit: Visit, reader: FlowReader) -> Undo | None:
    jobs = reader.jobs
    if not (rows := await sql.undo_calls.rows(jobs.connection, job_id=reader.job.id, most=_UNDO_JOBS)):
        return None
    steps = await reader.steps(row["position"] for row in rows)
    ids = await visible_among(jobs.connection, jobs.caller, [s.job.id for s in steps if s.job and s.job.id])
    retry = {
        each.id: job_buttons(visit, each, jobs.situation.catalogs, "retry")
        for each in await jobs.summaries(list(ids))
    }
    return Undo(rows[0]["total"], steps, retry, flow_buttons.settle_button(visit, reader.job))
