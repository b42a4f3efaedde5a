"""One server's offer within a turn: what it reports, and what it is given."""

from msgspec import Raw

from jobyard import limits
from jobyard.messages.leases import Lease, Offer
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.job import Group, Job
from jobyard_scheduler.rules.outcomes import record_outcome, record_report
from jobyard_scheduler.rules.transitions import ISOLATED_AFTER_LOSSES, is_overdue, start, stop, take_back


def hear(changes: Changes, offer: Offer) -> None:
    """Records an offer's reports and outcomes. Their tokens make that safe even for an outdated offer."""
    for report in offer.reports:
        if job := changes.board.attempt(report.job_id, report.token):
            record_report(changes, job, report)
    for outcome in offer.outcomes:
        if job := changes.board.attempt(outcome.job_id, outcome.token):
            record_outcome(changes, job, outcome, offer.server)


def may_be_served(changes: Changes, offer: Offer) -> bool:
    """False once the server has made a later offer, or this one has been served or has lapsed."""
    latest = changes.board.offers.get(offer.server.id)
    if latest is None or latest.sequence != offer.sequence:
        return latest is None or latest.sequence < offer.sequence
    return latest.is_open(changes.now)


class Handout:
    """The jobs that go to one offer, within its slots and the size of one message."""

    def __init__(self, changes: Changes, offer: Offer) -> None:
        self.offer = offer
        self.jobs: list[Job] = []
        self.room = 0 if offer.server.draining else offer.free
        self.bytes_left = limits.MESSAGE_BYTES - 20 * len(offer.held)
        self._changes = changes

    def reconcile(self) -> None:
        """Settles what the server holds with what it should hold."""
        changes, offer, board = self._changes, self.offer, self._changes.board
        unwanted = set(offer.held)
        for job in list(board.by_server.get(offer.server.id, {}).values()):
            if job.token in unwanted:
                if not job.stop:
                    unwanted.remove(job.token)
            elif job.state == "running" and job.offer and job.offer < offer.sequence:
                self._hand_out_again(job)
        if unwanted:
            changes.stops[offer.server.id].extend(unwanted)

    def takes(self, group: Group) -> bool:
        server = self.offer.server
        return self._changes.catalog.may_run(
            group.type, server.release, server.types, newest_only=group.newest_only
        )

    def has_room_for(self, job: Job) -> bool:
        """Once a job does not fit, the handout is full: nothing may overtake it."""
        # JSON writes a character in up to six bytes.
        self.bytes_left -= (
            job.args_bytes + 400 + 6 * len(job.started_by + (job.tenant or "") + (job.owner or ""))
        )
        if job.slots <= self.room and self.bytes_left >= 0:
            return True
        self.room = 0
        return False

    def give(self, job: Job) -> None:
        if is_overdue(job, self._changes.now):
            stop(self._changes, job, "deadline")
        else:
            start(self._changes, job, self.offer.server, self.offer.sequence)
            self._add(job)

    def _hand_out_again(self, job: Job) -> None:
        """The server never saw this lease: it was lost, or crossed a newer offer."""
        if job.stop or is_overdue(job, self._changes.now) or not self.has_room_for(job):
            take_back(self._changes, job)
        else:
            job.offer = self.offer.sequence
            self._changes.touch(job)
            self._add(job)

    def _add(self, job: Job) -> None:
        job.handed_over = True
        self.jobs.append(job)
        self.room -= job.slots


def lease_of(job: Job, args: bytes) -> Lease:
    assert job.token
    return Lease(
        job.id, job.token, job.type, Raw(args), job.attempt, job.attempts, job.started_by, job.tenant,
        job.owner, job.traceparent, job.timeout_seconds, job.losses >= ISOLATED_AFTER_LOSSES, job.log_bytes,
    )  # fmt: skip
