"""Takes back the attempts of servers that are gone."""

from datetime import datetime, timedelta
from typing import NamedTuple

from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.transitions import interrupt, take_back

_GONE = ("lost", "stopped")


class RollCall(NamedTuple):
    """How the servers stood at one moment."""

    at: datetime
    states: dict[str, str]
    silent_since: datetime | None
    """A server that was never recorded is lost if its attempts began before this."""


class Undelivered(NamedTuple):
    """NATS had nobody to give the leases of this offer to."""

    server_id: str
    offer: int


def recover(changes: Changes, roll: RollCall) -> None:
    changes.board.forget_offers(before=changes.now - timedelta(minutes=1))
    for server_id, offer in changes.board.offers.items():
        if offer.open and offer.at < roll.at and roll.states.get(server_id) in _GONE:
            changes.note_offer(server_id, offer.sequence, is_open=False)
    for server_id, held in list(changes.board.by_server.items()):
        state = roll.states.get(server_id)
        # An attempt that began after the roll call shows that its server has come back.
        before = roll.at if state in _GONE else roll.silent_since if state is None else None
        if before:
            for job in list(held.values()):
                if job.state == "running" and job.started_at and job.started_at < before:
                    interrupt(changes, job, lost=state != "stopped")


def recall(changes: Changes, undelivered: Undelivered) -> None:
    for job in list(changes.board.by_server.get(undelivered.server_id, {}).values()):
        if job.offer == undelivered.offer and job.state == "running":
            take_back(changes, job)
