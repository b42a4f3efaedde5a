"""How a flow stands, as a struct and in words. Both come from the column `flow` of its row."""

from datetime import datetime
from typing import Any

from asyncpg import Record

from jobyard.messages.steps import ChildCounts, FlowSummary
from jobyard.names import counted, quoted

FLOW_REASONS = ("sleep", "signal", "children", "changed")


def child_counts(total: int, by_state: dict[str, int] | None) -> ChildCounts:
    counts = {"unfinished" if state == "open" else state: jobs for state, jobs in (by_state or {}).items()}
    return ChildCounts(total=total, not_started=total - sum(counts.values()), **counts)


def flow_summary(job: Record, now: datetime) -> FlowSummary | None:
    if (flow := job["flow"]) is None:
        return None
    until, children = flow.get("until") and datetime.fromisoformat(flow["until"]), flow.get("children", {})
    # The row keeps a wait whose time has passed.
    wait = flow.get("wait") if job["state"] == "waiting" and not (until and until <= now) else None
    return FlowSummary(
        calls=job["calls"] or 0,
        signals=flow.get("signals", []) if wait == "signal" else [],
        until=until if wait in ("sleep", "signal") else None,
        children=child_counts(children.get("total", 0), children.get("counts"))
        if wait == "children"
        else None,
        winds_down=flow.get("winds_down", False),
        has_begun_undo=flow.get("has_begun_undo", False),
        undo_failed=len(flow.get("undo_failed", ())),
    )


def awaited_signals(flow: dict[str, Any]) -> str:
    return f"the signal {' or '.join(map(quoted, flow.get('signals', ())))}"


def awaited_children(flow: dict[str, Any]) -> str:
    children = flow.get("children", {})
    counts = child_counts(children.get("total", 0), children.get("counts"))
    if counts.total == 1:
        return "its child job"
    badly = f"; {counts.ended_badly:,} did not complete" if counts.ended_badly else ""
    return f"{counts.total - counts.ended:,} of its {counts.total:,} children{badly}"


def aftermath(flow: dict[str, Any]) -> str | None:
    """What has followed the end of a flow that did not complete."""
    failed = len(flow.get("undo_failed", ()))
    failures = f"{counted(failed, 'undo job')} did not complete" if failed else None
    if not flow.get("has_begun_undo"):
        return "Its children are being stopped" if flow.get("winds_down") else None
    if flow.get("winds_down"):
        return "It is being undone" + (f", and {failures}" if failures else "")
    return failures or "Its undo jobs have run"
