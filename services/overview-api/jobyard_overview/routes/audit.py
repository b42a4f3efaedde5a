"""The audit log."""

import re

from jobyard.messages.api import AuditQuery, Page
from jobyard.messages.codec import convert
from jobyard.messages.definitions import AuditRecord
from jobyard.messages.fields import name_in
from jobyard_overview.access import ADMINS
from jobyard_overview.calls import Call, Routes
from jobyard_server.database.statements import Statement
from jobyard_server.filters import Where

routes = Routes()

_NEWEST = Statement("SELECT * FROM jobyard.audit WHERE {where} ORDER BY id DESC LIMIT $most")
_JOB_ID = re.compile(r"#?([0-9]{1,18})")
# A job's id is not searched as text, or 57 would find job 157.
_SEARCHED = """
    concat_ws(
        E'\\n', CASE WHEN kind <> 'job' THEN name END, after ->> 'title', tenant, substring(by FROM ':(.*)')
    )
"""


@routes.add("GET", "/audit", ADMINS)
async def list_audit_records(call: Call, query: AuditQuery) -> Page[AuditRecord]:
    """Every change of settings, tasks and tokens, and every action on jobs. Newest first."""
    where = call.caller.jobs()
    for column in ("app", "kind"):
        if value := getattr(query, column):
            where.add(f"{column} = ${column}", **{column: value})
    if query.name:
        _add(where, "name = $name", query.name, name=query.name)
    if query.q:
        _add(where, f"{_SEARCHED} ~ $pattern", query.q.strip(), pattern=_in_any_case(query.q.strip()))
    if query.cursor:
        where.add("id < $cursor", cursor=query.cursor)
    async with call.backend.database.connection() as connection:
        rows = await _NEWEST.filled(where=str(where)).rows(connection, most=query.limit + 1, **where.values)
    records = [convert({**row, "by": name_in(row["by"])}, AuditRecord) for row in rows[: query.limit]]
    return Page(records, str(records[-1].id) if len(rows) > query.limit else None)


def _add(where: Where, condition: str, text: str, **values: str) -> None:
    """Text that could be a job's id also finds the actions on that job, in bulk too."""
    if job_id := _JOB_ID.fullmatch(text):
        condition += f" OR kind = 'job' AND jobyard.audited_jobs(kind, name, after) @> '{int(job_id[1])}'"
    where.add(condition, **values)


def _in_any_case(text: str) -> str:
    """A pattern for it. In a database with the C locale, PostgreSQL knows the cases only of A to Z."""
    return "".join(f"(?:{'|'.join(map(re.escape, {each, each.lower(), each.upper()}))})" for each in text)
