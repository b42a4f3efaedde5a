"""The audit log."""

from jobyard.messages.api import AuditQuery, Page
from jobyard.messages.codec import convert
from jobyard.messages.definitions import AuditRecord
from jobyard.messages.fields import name_in
from jobyard_overview.access import ADMINS
from jobyard_overview.calls import Call, Routes
from jobyard_server.database.statements import Statement

routes = Routes()

_NEWEST = Statement("SELECT * FROM jobyard.audit WHERE {where} ORDER BY id DESC LIMIT $most")


@routes.add("GET", "/audit", ADMINS)
async def list_audit_records(call: Call, query: AuditQuery) -> Page[AuditRecord]:
    """Every change of settings, tasks and tokens, and every action on jobs. Newest first."""
    where = call.caller.jobs()
    for column in ("app", "kind", "name"):
        if value := getattr(query, column):
            where.add(f"{column} = ${column}", **{column: value})
    if query.cursor:
        where.add("id < $cursor", cursor=query.cursor)
    async with call.backend.database.connection() as connection:
        rows = await _NEWEST.filled(where=str(where)).rows(connection, most=query.limit + 1, **where.values)
    records = [convert({**row, "by": name_in(row["by"])}, AuditRecord) for row in rows[: query.limit]]
    return Page(records, str(records[-1].id) if len(rows) > query.limit else None)
