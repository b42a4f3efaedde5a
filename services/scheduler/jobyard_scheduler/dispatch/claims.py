"""Gives ready jobs to the servers whose offers are open."""

from collections.abc import Hashable

from asyncpg import Connection

from jobyard import limits
from jobyard_scheduler.dispatch.handout import Handout
from jobyard_scheduler.engine.pending import MOST_JOBS
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Ready
from jobyard_scheduler.jobs.rows import JOB_COLUMNS, by_column, jobs_of
from jobyard_server.database.statements import Statements
from jobyard_server.ordering.ready import ReadyIndex, passage_of
from jobyard_server.ordering.rotation import Bucket, BucketKey, Group, position_of

sql = Statements(__file__, job=JOB_COLUMNS)

# Reading these too reserves none of them, and saves later turns a round trip.
JOBS_READ_AHEAD = 200
_BUCKETS_A_STATEMENT = 10_000


async def load_buckets(connection: Connection, app: str, ready: ReadyIndex[Job]) -> None:
    """A page at a time, so that no number of tenants makes a statement time out."""
    key = BucketKey("", "", 0, 0, False, "", "")
    while rows := await sql.heads.rows(connection, app=app, most=_BUCKETS_A_STATEMENT, **key._asdict()):
        for row in rows:
            ready.add_bucket(key := BucketKey(*row[:7]), (row["due_at"], row["id"]))


async def serve_offers(turn: Turn) -> None:
    state, ready = turn.state, turn.state.ready
    ready.trim()
    ready.wake(turn.now)
    if not (state.open_offers and ready.may_have_due_jobs):
        return
    handouts = [Handout(turn, request.message) for request in state.open_offers.values()]
    claims = _Claims(turn, sum(handout.room(for_pollers=False) + handout.offer.ahead for handout in handouts))
    for handout in handouts:
        if handout.offer.awaited and handout.free > 0:
            await _give_awaited(turn, handout)
    if ready.large:
        # So that a large job goes where it can begin at once.
        handouts.sort(key=lambda handout: -handout.free)
    for handout in handouts:
        if ready.pollers:
            await claims.fill(handout, for_pollers=True)
        await claims.fill(handout, for_pollers=False)
    for handout in handouts:
        if handout.offer.ahead:
            handout.go_ahead()
            await claims.fill(handout, for_pollers=False)
        if handout.jobs:
            del state.open_offers[handout.server.id]
            turn.assignments[handout.server.id] = handout.offer.sequence, handout.server, handout.jobs


async def _give_awaited(turn: Turn, handout: Handout) -> None:
    """These jobs go first, because the server takes no more of their type until one of them ends."""
    for job in await turn.load(handout.offer.awaited):
        is_due = isinstance(job.phase, Ready) and job.phase.due_at <= turn.now
        has_room = turn.state.gates.passage(*job.at_gates).room
        if is_due and has_room and handout.may_run(Group(job.type, job.slots, job.newest_only)):
            handout.give(job)


class _Claims:
    def __init__(self, turn: Turn, wanted: int) -> None:
        self._turn, self._wanted = turn, wanted
        self._jobs_left, self._bytes_left = MOST_JOBS, limits.BATCH_BYTES

    async def fill(self, handout: Handout, *, for_pollers: bool) -> None:
        turn, offer, room = self._turn, handout.offer, handout.room(for_pollers=for_pollers)
        ready, gates, server, size = turn.state.ready, turn.state.gates, handout.server, handout.bytes_left
        if not (room and ready.may_have_due_jobs):
            return
        types = None if server.types is None else tuple(server.types)
        kind = server.release, types, server.slots, tuple(offer.enough_of), for_pollers

        def takes(group: Group) -> bool:
            return (
                (group.slots == 0) == for_pollers
                and group.type not in offer.enough_of
                and handout.may_run(group)
            )

        while room and (for_pollers or handout.free > 0) and (bucket := ready.first(kind, takes, gates)):
            if self._jobs_left <= 0 or self._bytes_left <= 0:
                turn.is_unfinished = True
                break
            if not bucket.jobs:
                await self._read(bucket, kind)
                continue
            most = min(room, self._jobs_left) if room > 1 and ready.has_no_rival(bucket, kind) else 1
            given = self._give_from(bucket, handout, most)
            if not given:
                break
            ready.note_served(bucket)
            self._jobs_left -= given
            room = handout.room(for_pollers=for_pollers) if most > 1 or not for_pollers else room - 1
        self._bytes_left -= size - handout.bytes_left

    def _give_from(self, bucket: Bucket[Job], handout: Handout, most: int) -> int:
        gates, now, jobs, given = self._turn.state.gates, self._turn.now, bucket.jobs, 0
        while given < most and jobs and position_of(jobs[0])[0] <= now:
            if (given and gates.exist and not passage_of(bucket, gates).room) or not handout.give(jobs[0]):
                break
            given += 1
        return given

    async def _read(self, needed: Bucket[Job], kind: Hashable) -> None:
        """The first jobs of this bucket, and of those that will probably be next."""
        turn, ready = self._turn, self._turn.state.ready
        wanted = max(min(self._wanted - (MOST_JOBS - self._jobs_left), self._jobs_left), 0) + JOBS_READ_AHEAD
        likely = [each for each in ready.likely_next(kind, needed, wanted) if each.rest and not each.jobs]
        buckets = list(dict.fromkeys([needed, *likely]))
        most = wanted // len(buckets) + 1
        values = by_column(
            (*BucketKey._fields, "due_at", "id"), ((*each.key, *(each.rest or ())) for each in buckets)
        )
        rows = await sql.first_jobs.rows(turn.early_connection, app=turn.app, most=most, **values)
        read: list[list[Job]] = [[] for _ in buckets]
        for row, job in zip(rows, jobs_of(rows), strict=True):
            read[row["number"] - 1].append(job)
        for bucket, jobs in zip(buckets, read, strict=True):
            self._take_in(bucket, jobs, are_all=len(jobs) < most)

    def _take_in(self, bucket: Bucket[Job], stored: list[Job], *, are_all: bool) -> None:
        turn, start = self._turn, bucket.rest
        rest = None if are_all else (position_of(stored[-1])[0], stored[-1].id + 1)
        earlier = turn.earlier.became_ready.get(bucket.key, {}) if turn.earlier else {}
        unwritten = earlier | turn.became_ready.get(bucket.key, {})
        jobs = [job for job in stored if not (turn.changed(job.id) or job.id in turn.state.leased)]
        if unwritten and start:
            current = [job for job in unwritten.values() if turn.changed(job.id) is job]
            jobs += (
                job
                for job in current
                if start <= position_of(job) and not (rest and rest <= position_of(job))
            )
            jobs.sort(key=position_of)
        turn.state.ready.extend(bucket, jobs, rest)
