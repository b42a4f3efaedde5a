"""Explains a flow that waits for one of its calls. It waits for no slot, so this needs no forecast."""

from asyncpg import Connection

from jobyard.messages.api import Explanation, JobSummary
from jobyard.messages.steps import FlowSummary
from jobyard.names import counted
from jobyard_overview.access import Caller
from jobyard_server.reading.flow_views import unfinished_children

_MOST_NAMED = 20


async def explain_flow(
    connection: Connection, caller: Caller, job: JobSummary, flow: FlowSummary
) -> Explanation:
    sentences, children = [job.detail.rstrip("."), _way_out(job, flow)], []
    if job.reason == "children":
        children = await unfinished_children(connection, caller, job.id, flow.calls - 1, _MOST_NAMED)
    if flow.until and job.deadline and flow.until >= job.deadline:
        sentences.append("As things stand, its deadline will pass first")
    return Explanation(
        reason=job.reason,
        message=". ".join(sentences) + ".",
        blocked_by=children,
        expected_start=flow.until,
    )


def _way_out(job: JobSummary, flow: FlowSummary) -> str:
    match job.reason:
        case "sleep":
            return "It will go on by itself, unless someone ends the sleep sooner or cancels it"
        case "signal":
            otherwise = "or else its handler gets a TimeoutError" if flow.until else "however long that takes"
            return f"It goes on when someone sends that signal, {otherwise}"
        case "children" if flow.children and flow.children.total > 1:
            failed = flow.children.ended_badly
            retry = f". You can retry the {counted(failed, 'job')} that did not complete meanwhile"
            return "It goes on when all of them have ended, in whatever way" + (retry if failed else "")
        case "children":
            return "It goes on when that has ended"
    return (
        "Deploy code that fits its stored calls, such as the earlier release, and it goes on by itself."
        " Or resume it: it then passes over those calls and makes the new ones, which may repeat effects"
    )
