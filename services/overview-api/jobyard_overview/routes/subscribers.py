"""The names that subscribe to events over NATS. Only an admin of everything sees them."""

from msgspec import to_builtins

from jobyard.errors import Forbidden, NotFound
from jobyard.messages.api import Page, Paging
from jobyard.messages.codec import convert
from jobyard.messages.subscribers import Subscriber
from jobyard.names import quoted
from jobyard_overview.access import ADMINS
from jobyard_overview.calls import Call, Routes
from jobyard_overview.events.progress import Progress
from jobyard_server.audit import audit
from jobyard_server.audited import Audited
from jobyard_server.database.pool import Lock
from jobyard_server.database.statements import Statements

routes = Routes()
sql = Statements(__file__)


@routes.add("GET", "/subscribers", ADMINS)
async def list_subscribers(call: Call, query: Paging) -> Page[Subscriber]:
    _check_unlimited(call)
    async with call.backend.database.connection() as connection:
        rows = await sql.page.rows(connection, after=query.cursor or "", most=query.limit + 1)
    found = []
    for name, stored, last_position, waiting_since in rows[: query.limit]:
        progress = convert(stored, Progress)
        behind = last_position - progress.position - sum(through - after for after, through in progress.done)
        found.append(
            Subscriber(name=name, **to_builtins(progress.filter), behind=behind, waiting_since=waiting_since)
        )
    return Page(found, found[-1].name if len(rows) > query.limit else None)


@routes.add("DELETE", "/subscribers/{name}", ADMINS, 204)
async def forget_subscriber(call: Call) -> None:
    """The next subscriber of this name begins where its `start` says."""
    _check_unlimited(call)
    name, by = call.path("name"), call.caller.origin.started_by
    async with call.backend.database.locked(Lock.SUBSCRIBER, name) as connection:
        if not await sql.forget.rows(connection, name=name):
            raise NotFound(f"there is no subscriber {quoted(name)}")
        await audit(connection, [Audited(by=by, action="forget", app=None, kind="subscriber", name=name)])


def _check_unlimited(call: Call) -> None:
    if call.caller.exceeded_by(None, None):
        raise Forbidden("subscribers may read any app and tenant: this needs access to them all")
