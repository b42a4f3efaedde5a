"""Why a job is not running: its own cause, the jobs behind that, and what would release the last of them."""

from contextlib import suppress
from dataclasses import dataclass, field

from jobyard.errors import NotFound
from jobyard.messages.api import ClosedGate, Explanation, JobSummary
from jobyard.messages.definitions import LanesQuery
from jobyard.messages.tenants import OfTenant
from jobyard_overview.dashboard import flow_buttons
from jobyard_overview.dashboard.buttons import Button, button
from jobyard_overview.dashboard.definition_buttons import lane_rate_button, may_override, pause_button
from jobyard_overview.dashboard.formats import lane_url, url
from jobyard_overview.dashboard.job_buttons import job_buttons, most_urgent_button
from jobyard_overview.dashboard.tenant_buttons import tenant_pause_button
from jobyard_overview.dashboard.visit import Visit
from jobyard_overview.dashboard.words import NEED_A_PERSON
from jobyard_overview.routes import actions, apps, flows, jobs, lanes, overview, queues, tenants
from jobyard_server.catalog.catalog import Catalog

_LONGEST_CHAIN = 5
_COMPARED = 20
_WAIT_FOR_A_JOB = ("dependency", "queue", "blocked", "concurrency_limit")


@dataclass
class Step:
    """One job of the chain, with the ways to release it."""

    job: JobSummary
    explanation: Explanation
    buttons: list[Button] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)

    @property
    def needs_a_person(self) -> bool:
        return _is_stuck(self.job)


async def chain_from(visit: Visit, job: JobSummary, catalogs: dict[str, Catalog]) -> list[Step]:
    """The job, the one that it waits for, and so on. Of several, it follows the one that is most stuck."""
    steps: list[Step] = []
    ahead = [job]
    while ahead and len(steps) < _LONGEST_CHAIN:
        job = min(ahead, key=lambda each: (not _is_stuck(each), each.state != "waiting"))
        steps.append(step := Step(job, await visit.at(id=job.id).read(jobs.explain_job)))
        await _add_ways_out(visit.at(app=job.app), step, catalogs, is_first=len(steps) == 1)
        ids = step.explanation.blocked_by if _waits_for_a_job(step) else []
        seen = {each.job.id for each in steps}
        ahead = await jobs.summaries_of(visit, [each for each in ids[:_COMPARED] if each not in seen])
    return steps


def _waits_for_a_job(step: Step) -> bool:
    """No one of very many children holds up its flow, and to explain one takes a look at them all."""
    if step.explanation.reason == "children":
        children = step.job.flow.children if step.job.flow else None
        return children is not None and children.total - children.ended <= _COMPARED
    return step.explanation.reason in _WAIT_FOR_A_JOB


def _is_stuck(job: JobSummary) -> bool:
    return job.blocking or job.reason in NEED_A_PERSON


async def _add_ways_out(visit: Visit, step: Step, catalogs: dict[str, Catalog], *, is_first: bool) -> None:
    job, reason = step.job, step.explanation.reason
    if job.blocking or reason == "unknown":
        step.buttons = job_buttons(visit, job, catalogs, "retry", "skip", "delete")
    elif reason == "paused":
        step.buttons = job_buttons(visit, job, catalogs, "resume") + await _resume_gates(visit, job)
    elif reason == "no_slot":
        step.buttons = most_urgent_button(visit, job)
    elif gate := step.explanation.gate:
        _add_limit(visit, step, gate)
    elif reason == "rate_limit":
        await _add_lane_rate(visit, step)
    elif reason in ("scheduled", "debounce", "retry"):
        step.buttons = job_buttons(visit, job, catalogs, "start")
        step.buttons += job_buttons(visit, job, catalogs, "skip") if job.queue and not is_first else []
    if job.flow and reason == "signal":
        async with flows.reading_flow(visit.at(id=job.id)) as reader:
            wait = next(iter(await reader.steps([job.flow.calls - 1])), None)
        step.buttons = flow_buttons.signal_buttons(visit, job, wait)
    elif reason in ("sleep", "children", "changed"):
        step.buttons = await flow_buttons.ways_on(visit, job)
    if reason in ("no_slot", "no_server") and visit.may(overview.get_overview):
        step.links["See the servers"] = url("/", app=job.app) + "#servers"
    if reason in ("queue", "blocked") and visit.may(lanes.list_lane_jobs):
        step.links["See its lane"] = lane_url(job.app, job.queue, job.lane_tenant, job.key)


async def _resume_gates(visit: Visit, job: JobSummary) -> list[Button]:
    found: list[Button] = []
    for kind, name, handler in (("type", job.type, apps.get_type), ("queue", job.queue, queues.get_queue)):
        with suppress(NotFound):
            if name and (gate := await visit.at(name=name).read(handler)).paused:
                found += pause_button(visit, kind, gate, named=True)
    if job.tenant and visit.may(tenants.resume_tenant):
        view = await visit.read(tenants.get_tenant, OfTenant(tenant=job.tenant))
        found += tenant_pause_button(visit, view) if view.paused else []
    return found


def _add_limit(visit: Visit, step: Step, gate: ClosedGate) -> None:
    job, is_shared = step.job, gate.owner == "limit"
    if gate.kind == "back_off":
        if visit.caller.sees_all_tenants:
            step.buttons = button(
                visit.at(id=job.id), actions.end_back_off, "End the back-off", "Ended the back-off"
            )
        return
    if may_override(visit, "limit"):
        label = f"Raise the limit {gate.name}" if is_shared else "Raise the limit"
        step.links[label] = f"/apps/{job.app}/{gate.owner}s/{gate.name}/settings#{gate.kind}"
        if gate.per_tenant and job.tenant:
            step.links["Change the tenant's terms"] = url("/tenant", name=job.tenant) + f"#terms-{job.app}"
    if not is_shared:
        step.links["See the jobs that use it"] = url("/jobs", app=job.app, type=job.type, state="running")


async def _add_lane_rate(visit: Visit, step: Step) -> None:
    job = step.job
    if job.queue and visit.may(lanes.change_lane):
        visit = visit.at(name=job.queue)
        query = LanesQuery(tenant=job.lane_tenant, key=job.key or "", limit=1)
        for lane in (await visit.read(lanes.list_lanes, query)).items:
            if lane.rate_limit is not None:
                step.buttons = lane_rate_button(visit, lane, "Change the lane's limit")
