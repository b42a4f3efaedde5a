"""Takes back the attempts of servers that are gone."""

from datetime import datetime, timedelta
from typing import NamedTuple

from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.transitions import interrupt, take_back


class RollCall(NamedTuple):
    """How the servers stood at one moment."""

    at: datetime
    lease: timedelta
    states: dict[str, str]
    """`active` or `draining`; `lost` if silent; `crashed` or `stopped` if its process has ended."""
    has_heard_a_lease: bool
    """The scheduler has listened for a whole lease, so a server that is not in `states` is lost too."""


class Undelivered(NamedTuple):
    """NATS had nobody to give the leases of this offer to."""

    server_id: str
    offer: int


def recover(changes: Changes, roll: RollCall) -> None:
    changes.board.forget_old(changes.catalog, changes.now)
    for server_id, offer in changes.board.offers.items():
        if offer.open and (before := _gone_before(roll, server_id)) and offer.at < before:
            changes.note_offer(server_id, offer.sequence, is_open=False)
    for server_id, held in list(changes.board.by_server.items()):
        if before := _gone_before(roll, server_id):
            for job in list(held.values()):
                if job.state != "waiting" and job.started_at and job.started_at < before:
                    interrupt(changes, job, lost=roll.states.get(server_id) != "stopped")


def _gone_before(roll: RollCall, server_id: str) -> datetime | None:
    """What the server was given before this moment is lost. A silent one may just have come back for more."""
    state = roll.states.get(server_id, "lost" if roll.has_heard_a_lease else "active")
    return {"lost": roll.at - roll.lease, "crashed": roll.at, "stopped": roll.at}.get(state)


def recall(changes: Changes, undelivered: Undelivered) -> None:
    for job in list(changes.board.by_server.get(undelivered.server_id, {}).values()):
        if job.offer == undelivered.offer and job.state != "waiting":
            take_back(changes, job)
