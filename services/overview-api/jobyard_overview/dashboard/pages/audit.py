"""The audit log."""

from datetime import datetime
from functools import partial
from typing import Any

from jobyard.messages.api import AuditQuery
from jobyard.messages.definitions import AuditRecord
from jobyard_overview.dashboard.visit import Screens, View, Visit
from jobyard_overview.routes import audit

screens = Screens()

_JOBS_LISTED = 20


@screens.add("/audit", "audit")
async def show_audit_log(visit: Visit) -> View:
    query = visit.query(AuditQuery, limit=50)
    values = {
        "query": query,
        "page": await visit.read(audit.list_audit_records, query),
        "apps": sorted(await visit.catalogs()),
        "changes": _changes,
        "link_to": _link_to,
        "listed": partial(_listed, (query.q or query.name or "").strip("# ")),
        "time_in": datetime.fromisoformat,
    }
    return View("audit.html", "Audit log", values)


def _changes(record: AuditRecord) -> list[tuple[str, Any, Any]]:
    """Each field that differs, with its values before and after."""
    before, after = _fields(record.before), _fields(record.after)
    # A lane's key is the same on both sides, and says which lane it was.
    return [
        (name, None if name == "key" else before.get(name), after.get(name))
        for name in before | after
        if before.get(name) != after.get(name) or name == "key"
    ]


def _fields(side: Any) -> dict[str, Any]:
    """Without who and when, which the record itself says."""
    fields = side if isinstance(side, dict) else {"value": side}
    return {name: value for name, value in fields.items() if name not in ("by", "at", "created_at")}


def _listed(searched: str, ids: list[int]) -> list[int]:
    """A few of a bulk action's jobs, beginning with the one that was searched for."""
    return sorted(ids, key=lambda each: str(each) != searched)[:_JOBS_LISTED]


def _link_to(record: AuditRecord) -> str | None:
    if record.kind == "job":
        return f"/jobs/{record.name}" if record.name.isdecimal() else None
    if record.action.startswith("delete"):
        return None
    return {
        "app": f"/apps/{record.app}/settings",
        "task": f"/apps/{record.app}/tasks/{record.name}",
        "queue": f"/apps/{record.app}/queues/{record.name}",
        "type": f"/apps/{record.app}/types/{record.name}/settings",
        "limit": f"/apps/{record.app}/limits/{record.name}/settings",
    }.get(record.kind)
