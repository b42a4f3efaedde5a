"""The idempotency keys that come with enqueues, and the receipts that they have."""

from collections.abc import Sequence
from typing import NamedTuple

from asyncpg import Connection
from msgspec import structs

from jobyard.messages.jobs import Accepted, Enqueue, NewJob, Origin
from jobyard_server import receipts
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.idempotency import scoped_key
from jobyard_server.old_receipts import were_made_for
from jobyard_server.receipts import ReceiptKey


class SentKey(NamedTuple):
    """The idempotency key of a request or of one job, with the jobs that it came with."""

    scoped: ReceiptKey
    bare: ReceiptKey
    """As version 0.1.0 stored it."""
    jobs: Sequence[NewJob]


def sent_key(origin: Origin, key: str, jobs: Sequence[NewJob]) -> SentKey:
    return SentKey((origin.caller, scoped_key(key, jobs)), (origin.caller, key), jobs)


def keys_of_job(catalog: Catalog, new: NewJob, origin: Origin) -> list[SentKey]:
    """Under each name of its type, because a key holds across a rename."""
    if not new.idempotency_key:
        return []
    renamed = (structs.replace(new, type=name) for name in catalog.other_names(new.type))
    return [sent_key(origin, new.idempotency_key, [each]) for each in (new, *renamed)]


def keys_of(catalog: Catalog, request: Enqueue) -> list[SentKey]:
    """The request's own comes first."""
    keyed = (new for new in request.jobs if new.idempotency_key)
    of_jobs = (key for new in keyed for key in keys_of_job(catalog, new, request.origin))
    return [sent_key(request.origin, request.key, request.jobs), *of_jobs]


async def earlier_answers(
    connection: Connection, app: str, sent: list[SentKey]
) -> dict[ReceiptKey, Accepted]:
    """By scoped key, also where a receipt under the bare key holds."""
    found = await receipts.accepted(
        connection, app, [key for each in sent for key in (each.scoped, each.bare)]
    )
    for each in sent:
        if (old := found.get(each.bare)) and all(await were_made_for(connection, old.ids, each.jobs)):
            found.setdefault(each.scoped, old)
    return found
