"""What a batch with an Idempotency-Key stored, so that its repeat stores nothing.

The key holds within each app, type and tenant that the batch has jobs of. An app's turns know only that
app's receipts, and the inbox has its own. So the first batch reserves the key in each of those scopes, for
itself and for the way that it takes. Any other batch that would need one of the reservations is refused.
"""

from datetime import datetime
from typing import Literal

from asyncpg import Connection

from jobyard.errors import Conflict, Invalid
from jobyard.messages.jobs import Accepted, NewJob
from jobyard_overview.calls import digest
from jobyard_server import receipts
from jobyard_server.database.statements import Statements
from jobyard_server.idempotency import scoped_key
from jobyard_server.old_receipts import were_made_for

sql = Statements(__file__)

_OTHER_JOBS = (
    "this Idempotency-Key has been sent with another batch that has jobs of the same type and tenant:"
    " give each batch a key of its own"
)


class BatchKey:
    def __init__(self, caller: str, key: str, jobs: list[NewJob]) -> None:
        self._caller, self._jobs = caller, jobs
        self.of_request = key
        """What a scheduler is given, by version 0.1.0 too. It adds the types and tenants."""
        self._scoped = scoped_key(digest(key, [job.app for job in jobs]), jobs)

    async def first_answer(self, connection: Connection) -> Accepted | None:
        if first := await find(connection, self._caller, self._scoped):
            return first
        if len(apps := {job.app for job in self._jobs}) == 1:
            of_turn = self._caller, scoped_key(self.of_request, self._jobs)
            if first := (await receipts.accepted(connection, apps.pop(), [of_turn])).get(of_turn):
                return first
        # As version 0.1.0 stored it.
        if old := await find(connection, self._caller, self.of_request):
            if all(fits := await were_made_for(connection, old.ids, self._jobs)):
                return old
            if any(fits):
                raise Invalid(_OTHER_JOBS)
        return None

    async def reserve(self, connection: Connection, way: Literal["scheduler", "inbox"]) -> None:
        """Within a transaction, which a refusal must undo."""
        one_of_each = {(job.app, job.type, job.tenant): job for job in self._jobs}.values()
        scopes = [scoped_key(f"{self.of_request} {job.app}", [job]) for job in one_of_each]
        holder = f"{self._scoped} {way}"
        if other := await sql.reserve.value(connection, caller=self._caller, keys=scopes, holder=holder):
            if other.startswith(self._scoped):
                raise Conflict("another batch has been sent with this Idempotency-Key: give each its own")
            raise Invalid(_OTHER_JOBS)

    async def keep(self, connection: Connection, accepted: Accepted) -> None:
        """For a batch that goes into the inbox. The scheduler keeps the receipts of those that it takes."""
        answer = {"ids": accepted.ids, "existing": accepted.existing}
        await sql.keep.rows(connection, caller=self._caller, key=self._scoped, **answer)


async def find(connection: Connection, caller: str, key: str) -> Accepted | None:
    row = await sql.find.row(connection, caller=caller, key=key)
    return Accepted(row["ids"], row["existing"]) if row else None


async def begin_action(connection: Connection, caller: str, key: str) -> tuple[datetime, int | None]:
    """For a bulk action: when it was first asked for, and its count if it has been carried out."""
    row = await sql.begin_action.row(connection, caller=caller, key=key)
    assert row
    return row["created_at"], row["count"]


async def done_by_action(connection: Connection, caller: str, key: str) -> int:
    """How many jobs its batches have changed, however often it was sent and whichever answers were lost."""
    return int(await sql.done_by_action.value(connection, caller=caller, key=key))


async def end_action(connection: Connection, caller: str, key: str) -> int:
    """Returns its count."""
    count = await done_by_action(connection, caller, key)
    await sql.end_action.rows(connection, caller=caller, key=key, count=count)
    return count
