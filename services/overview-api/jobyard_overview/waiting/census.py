"""How many jobs of each kind wait, from the counts that the scheduler keeps."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from asyncpg import Connection

from jobyard_server.database.statements import Statement, Statements

sql = Statements(__file__, kind="type, coalesce(queue, ''), slots, priority, newest_only, system")

MOST_COUNTED = 10_000
"""Where jobs must be counted one by one, this is where that stops."""


class Kind(NamedTuple):
    """The jobs of all tenants and keys that are alike in these. No queue is empty text."""

    type: str
    queue: str
    slots: int
    priority: int
    newest_only: bool
    system: bool


@dataclass
class Census:
    """Of one app. It leaves out the inbox."""

    app: str
    ready: Counter[Kind] = field(default_factory=Counter)
    timed: Counter[Kind] = field(default_factory=Counter)
    held: Counter[Kind] = field(default_factory=Counter)
    due: Counter[Kind] = field(default_factory=Counter)
    has_more_due: bool = False
    """Both of these are set by `count_due`."""

    @property
    def waiting(self) -> Counter[Kind]:
        return self.ready + self.timed + self.held

    async def count_due(self, connection: Connection, now: datetime) -> None:
        """A job's time comes without a change to its row, so the timed ones are counted from either side."""

        async def count(statement: Statement) -> Counter[Kind]:
            rows = await statement.rows(connection, app=self.app, now=now, most=MOST_COUNTED)
            return Counter({Kind(*kind): jobs for jobs, *kind in rows})

        come = await count(sql.timed.filled(side="<=")) if self.timed else Counter()
        if come.total() == MOST_COUNTED:
            to_come = await count(sql.timed.filled(side=">"))
            self.has_more_due = to_come.total() == MOST_COUNTED
            come = come if self.has_more_due else self.timed - to_come
        due = self.ready + come
        if self.has_more_due:
            due |= await self._first_due(connection, now, due)
        if due:
            self.due = due - await count(sql.overdue)

    async def _first_due(self, connection: Connection, now: datetime, due: Counter[Kind]) -> Counter[Kind]:
        """Some of each kind's due jobs, so that one kind's many do not hide another's."""
        share = max(MOST_COUNTED // len(self.timed), 1)
        kinds = [*{kind._replace(system=False) for kind in self.timed if due[kind] < share}]
        rows = (
            await sql.due_of_kinds.over(connection, kinds, app=self.app, now=now, most=share) if kinds else []
        )
        return Counter({Kind(*kind): jobs for jobs, *kind in rows})


async def take_census(connection: Connection, apps: Collection[str]) -> dict[str, Census]:
    found = {app: Census(app) for app in apps}
    source = "counted_jobs" if await sql.needs_recount.value(connection) else "job_counts"
    for app, placement, jobs, *kind in await sql.counts.filled(source=source).rows(
        connection, apps=list(apps)
    ):
        getattr(found[app], placement)[Kind(*kind)] = jobs
    return found
