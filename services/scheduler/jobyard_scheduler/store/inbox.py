"""Takes committed entries out of the inbox, in order of id."""

from dataclasses import dataclass, field
from datetime import datetime

from asyncpg import Connection, Record
from msgspec import Raw

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.messages.codec import convert
from jobyard.messages.jobs import NewJob, Origin
from jobyard_scheduler.rules.admission import InboxEntry
from jobyard_server.database.statements import Statements

sql = Statements(__file__)


@dataclass
class InboxCursor:
    """Where the entries are that have not been admitted.

    Entries commit out of id order, so each turn looks for those of transactions that its last look could
    not see. That reads each row once, however many dead ones an old snapshot keeps.
    """

    epoch: datetime | None = None
    unseen_from: int = 0
    unseen: list[int] = field(default_factory=list)
    ids: tuple[int, int] | None = None
    """The lowest and highest id that may still be waiting."""

    def have_looked(self, opening: Record) -> None:
        self.epoch, self.unseen_from, self.unseen = (
            opening["epoch"],
            opening["unseen_from"],
            opening["unseen"],
        )
        if opening["lowest_id"]:
            found = (opening["lowest_id"], opening["highest_id"], *(self.ids or ()))
            self.ids = min(found), max(found)


async def take(connection: Connection, app: str, cursor: InboxCursor, most: int) -> list[InboxEntry]:
    if not cursor.ids:
        return []
    lowest, highest = cursor.ids
    rows = await sql.take.rows(
        connection,
        app=app,
        lowest=lowest,
        highest=highest,
        unseen_from=cursor.unseen_from,
        unseen=cursor.unseen,
        most=most,
        most_bytes=limits.BATCH_BYTES,
    )
    cursor.ids = (rows[-1]["id"] + 1, highest) if rows and rows[-1]["id"] < highest else None
    return [_entry(app, row) for row in rows]


def _entry(app: str, row: Record) -> InboxEntry:
    named = {"app": app, "type": row["type"]}
    try:
        job, error = convert(row["options"] | named, NewJob, "option"), None
        job.args = Raw(row["args"])
        job.check_args()
    except Invalid as refusal:
        job, error = NewJob(**named), str(refusal)
    origin = Origin(caller=row["caller"], started_by=row["started_by"], parent=row["parent"])
    return InboxEntry(
        row["id"],
        row["uuid"],
        row["created_at"],
        origin,
        job,
        row["existing_id"],
        row["completed_twin"],
        error,
    )
