"""Reads committed entries of the inbox, in order of id."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from asyncpg import Connection, Record
from msgspec import Raw

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.messages.codec import convert
from jobyard.messages.jobs import NewJob, Origin
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


class InboxEntry(NamedTuple):
    """A job whose caller has been given its id already."""

    id: int
    uuid: UUID
    created_at: datetime
    origin: Origin
    job: NewJob
    existing_id: int | None
    completed_duplicate: int | None
    """A job with its unique key that completed while the caller's transaction was open."""
    error: str | None
    """Why it cannot be admitted, though the SQL functions let it in."""


@dataclass
class InboxCursor:
    """Where the entries are that have not been admitted.

    Entries commit out of id order, so each turn looks for those of transactions that its last look could
    not see. That reads each row once, however many dead ones an old snapshot keeps.
    """

    unseen_from: int = 0
    unseen: list[int] = field(default_factory=list)
    ids: tuple[int, int] | None = None
    """The lowest and highest id that may still be waiting."""

    def have_looked(self, snapshot: Record) -> None:
        self.unseen_from, self.unseen = snapshot["unseen_from"], snapshot["unseen"]
        if snapshot["lowest_id"]:
            found = (snapshot["lowest_id"], snapshot["highest_id"], *(self.ids or ()))
            self.ids = min(found), max(found)

    async def read(self, connection: Connection, app: str, most: int) -> list[Record]:
        lowest, highest = self.ids or (0, 0)
        seen = {"unseen_from": self.unseen_from, "unseen": self.unseen}
        return await sql.read.rows(
            connection,
            app=app,
            lowest=lowest,
            highest=highest,
            most=most,
            most_bytes=limits.BATCH_BYTES,
            **seen,
        )

    def have_admitted(self, rows: list[Record]) -> None:
        highest = self.ids[1] if self.ids else 0
        self.ids = (rows[-1]["id"] + 1, highest) if rows and rows[-1]["id"] < highest else None


def entry_of(app: str, row: Record, *, is_broken: bool) -> InboxEntry:
    """One that has broken a turn keeps only its arguments and its tenant."""
    job = NewJob(app=app, type=row["type"], args=Raw(row["args"]))
    error = "it made the scheduler fail, which has logged where: enqueue it again without its options"
    try:
        options = {"tenant": row["options"].get("tenant")} if is_broken else row["options"]
        job = convert(options | {"app": app, "type": row["type"]}, NewJob, "option")
        job.args = Raw(row["args"])
        job.check_args()
    except Invalid as refusal:
        error, is_broken = str(refusal), True
    origin = Origin(caller=row["caller"], started_by=row["started_by"], parent=row["parent"])
    found = row["existing_id"], row["completed_duplicate"]
    return InboxEntry(
        row["id"], row["uuid"], row["created_at"], origin, job, *found, error if is_broken else None
    )
