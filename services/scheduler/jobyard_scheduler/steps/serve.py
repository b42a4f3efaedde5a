"""Answers the offers that have arrived, and those still open for which there is now work."""

from jobyard import limits
from jobyard.messages.leases import Offer
from jobyard_scheduler.agenda import MOST_JOBS
from jobyard_scheduler.rules.claim import Claim
from jobyard_scheduler.rules.job import Bucket
from jobyard_scheduler.rules.offers import Handout, may_be_served
from jobyard_scheduler.store import jobs
from jobyard_scheduler.turn import Turn


async def serve(turn: Turn, arrived: list[Offer]) -> None:
    changes, fresh = turn.changes, {offer.server.id for offer in arrived}
    # Those that have waited longest come first.
    offers = [*(offer for key, offer in turn.memory.open_offers.items() if key not in fresh), *arrived]
    handouts = [Handout(changes, offer) for offer in offers if may_be_served(changes, offer)]
    # An outdated offer gets nothing, but its server must still hear that its outcomes are stored.
    turn.handouts = [Handout(changes, offer) for offer in arrived if not may_be_served(changes, offer)]
    for handout in handouts:
        if handout.offer.server.id in fresh:
            handout.reconcile()
    if changes.line_changed:
        await turn.written()
    await _claim(turn, [handout for handout in handouts if handout.room])
    turn.memory.open_offers = {}
    for handout in handouts:
        server_id = handout.offer.server.id
        if is_open := handout.room > 0 and not handout.jobs:
            turn.memory.open_offers[server_id] = handout.offer
        if handout.jobs or server_id in fresh:
            turn.handouts.append(handout)
            changes.note_offer(server_id, handout.offer.sequence, is_open=is_open)


async def _claim(turn: Turn, handouts: list[Handout]) -> None:
    now, line = turn.changes.now, turn.changes.board.line
    claim = Claim(line, now)
    wanted = sum(handout.room for handout in handouts)
    jobs_left, bytes_left = MOST_JOBS, limits.BATCH_BYTES
    for handout in handouts:
        room, size = handout.room, handout.bytes_left
        while handout.room and (front := line.front(now, handout.room, handout.takes, lambda _: True)):
            if jobs_left <= 0 or bytes_left <= 0:
                turn.unfinished = True
                return
            if unread := claim.to_read(front, handout.room):
                await _read(turn, claim, unread, min(wanted, MOST_JOBS) // len(unread) + 1)
                continue
            for job in claim.take(front, handout.has_room_for):
                handout.give(job)
                jobs_left -= 1
        wanted -= room
        bytes_left -= size - handout.bytes_left


async def _read(turn: Turn, claim: Claim, buckets: list[Bucket], most: int) -> None:
    heads = {bucket: turn.changes.board.line.heads[bucket] for bucket in buckets}
    fronts = await jobs.fronts(await turn.connection(), turn.app, heads, turn.changes.now, most)
    await turn.write_meanwhile()
    for bucket, read in fronts.items():
        claim.have_read(bucket, read, most)
