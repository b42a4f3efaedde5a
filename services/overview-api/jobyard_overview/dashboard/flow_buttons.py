"""The buttons that only a flow has."""

from contextlib import suppress
from datetime import UTC
from typing import Any

import msgspec

from jobyard.errors import Forbidden
from jobyard.messages.api import JobSummary
from jobyard.messages.steps import ChildCounts, Step
from jobyard.names import counted, quoted
from jobyard_overview.dashboard.buttons import Button, button
from jobyard_overview.dashboard.visit import Handler, Visit
from jobyard_overview.routes import actions, flows
from jobyard_server.catalog.catalog import Catalog

_SHAPE_DEPTH, _SHAPE_CHARS = 2, 400


async def ways_on(visit: Visit, job: JobSummary) -> list[Button]:
    """For a flow that waits for one of its calls."""
    if not job.flow:
        return []
    visit, guard = visit.at(id=job.id), {"if_state": "waiting", "if_calls": job.flow.calls}
    if job.reason == "sleep" and job.flow.until:
        end = f"{job.flow.until.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        return button(
            visit,
            actions.start_job,
            "End the sleep",
            f"Ended the sleep of job {job.id}",
            question=f"End the sleep of job {job.id}?",
            advice=f"It would sleep until {end}, and now goes on at once with what follows.",
            guard=guard,
        )
    if job.reason == "changed":
        return button(
            visit,
            actions.resume_job,
            "Resume anyway",
            f"Resumed job {job.id}",
            question=f"Resume job {job.id} with the new code?",
            advice="It passes over the calls that differ. A step that was only renamed runs a second time.",
            danger=True,
            guard=guard,
        )
    if job.flow.children and (count := job.flow.children.ended_badly):
        with suppress(Forbidden):
            await actions.check_may_retry_children(visit, job)
            return _retry_children(
                visit, actions.retry_children, count, "The flow waits for them.", guard=guard
            )
    return []


def signal_buttons(visit: Visit, job: JobSummary, wait: Step | None = None) -> list[Button]:
    """One for each signal that it waits for, or else one for any signal."""
    if job.finished_at or not job.flow:
        return []
    advice = "It is kept until the handler waits for a signal of this name."
    if wait and (schema := msgspec.json.decode(wait.schema)):
        # Any executor may have written the schema, so it may be broken.
        with suppress(AttributeError, TypeError):
            advice = f"It waits for a value like this: {_shape(schema, schema, _SHAPE_DEPTH)[:_SHAPE_CHARS]}"
    return [
        each
        for name in job.flow.signals or [""]
        for each in button(
            visit.at(id=job.id, name="{name}"),
            flows.send_signal,
            f"Send {quoted(name)}" if name else "Send a signal",
            f"Sent the signal to job {job.id}",
            question=f"Send a signal to job {job.id}",
            advice=advice,
            confirm="Send",
            fields="signal",
            values={"name": name},
        )
    ]


def rerun_button(visit: Visit, job: JobSummary, step: Step, catalogs: dict[str, Catalog]) -> list[Button]:
    if not _may_rerun(visit, job, step, catalogs):
        return []
    assert job.flow
    later = job.flow.calls - step.position - 1
    forgotten = f"This call and the {counted(later, 'call')} after it are" if later else "This call is"
    keeps_children = step.kind == "run_all" and not job.flow.has_begun_undo
    kept = " The children of this call that completed are kept." if keeps_children else ""
    return button(
        visit.at(id=job.id),
        actions.retry_job,
        "Rerun from here",
        f"Job {job.id} runs again from {quoted(step.name)}",
        query={"from_step": step.name},
        question=f"Rerun job {job.id} from {quoted(step.name)}?",
        advice=f"{forgotten} forgotten and made again, so effects such as a payment happen again.{kept}",
        confirm="Rerun",
        danger=True,
        guard={"if_state": job.state},
    )


def children_buttons(visit: Visit, job: JobSummary, step: Step, catalogs: dict[str, Catalog]) -> list[Button]:
    """For a `run_all` of a flow that has ended."""
    counts = step.children or ChildCounts(total=0)
    if not job.flow or job.flow.has_begun_undo or counts.completed == counts.total:
        return []
    if not _may_rerun(visit, job, step, catalogs):
        return []
    later = job.flow.calls - step.position - 1
    again = f", and makes the {counted(later, 'call')} after it again" if later else ""
    return _retry_children(
        visit.at(id=job.id),
        actions.retry_job,
        counts.total - counts.completed,
        f"The flow then goes on from {quoted(step.name)}{again}.",
        query={"from_step": step.name},
        guard={"if_state": job.state},
    )


def settle_button(visit: Visit, job: JobSummary) -> list[Button]:
    """While the flow holds its lane, a skip would only free that."""
    if not (job.flow and job.flow.undo_failed) or job.flow.winds_down or job.blocking:
        return []
    return button(
        visit.at(id=job.id),
        actions.skip_job,
        "Mark as settled",
        f"Job {job.id} no longer needs attention",
        question=f"Mark the failed undo jobs of job {job.id} as settled?",
        advice="Do this once their work has been done in another way. They are not run again.",
        fields="note",
        guard={"if_state": job.state},
    )


def _retry_children(visit: Visit, handler: Handler, count: int, then: str, **how: Any) -> list[Button]:
    return button(
        visit,
        handler,
        "Retry the failed children",
        "Retried the children that did not complete",
        question=f"Retry {counted(count, 'child job')} that did not complete?",
        advice=f"Those that completed are kept. {then}",
        confirm="Retry",
        **how,
    )


def _may_rerun(visit: Visit, job: JobSummary, step: Step, catalogs: dict[str, Catalog]) -> bool:
    if not (job.flow and job.finished_at) or job.obstacle_to_retry or job.app not in catalogs:
        return False
    if actions.holds_up_lane(job, "retry") and not visit.caller.may_hold_up(catalogs[job.app], job.queue):
        return False
    return step.position == 0 or not job.flow.has_begun_undo


def _shape(schema: Any, root: Any, depth: int) -> str:
    """A JSON Schema in short, like {"by": string, "amount"?: number}."""
    if not isinstance(schema, dict) or depth < 0:
        return "…"
    if isinstance(name := schema.get("$ref"), str):
        target = root.get("$defs", {}).get(name.rpartition("/")[2], {})
        return _shape(target, root, depth - ("$ref" in target))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(_shape(each, root, depth - 1) for each in choices)
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return " or ".join(msgspec.json.encode(each).decode() for each in values)
    if fields := schema.get("properties"):
        required = schema.get("required", ())
        parts = (
            f"{quoted(name)}{'' if name in required else '?'}: {_shape(each, root, depth - 1)}"
            for name, each in fields.items()
        )
        return f"{{{', '.join(parts)}}}"
    if "items" in schema:
        return f"[{_shape(schema['items'], root, depth - 1)}, …]"
    return str(schema.get("format") or schema.get("type") or "any value")
