"""One server's offer within a turn: what it reports, and what it is given."""

from datetime import timedelta

from msgspec import Raw

from jobyard import limits
from jobyard.messages.codec import encode
from jobyard.messages.leases import Lease, Offer, Server
from jobyard_scheduler.rules.changes import Changes
from jobyard_scheduler.rules.job import Group, Job
from jobyard_scheduler.rules.outcomes import record_outcome, record_report
from jobyard_scheduler.rules.transitions import ISOLATED_AFTER_LOSSES, is_overdue, start, stop, take_back
from jobyard_server.gates import rate_of

# Pollers take no slots, so this is all that keeps a flood of them from drowning a server.
MOST_POLLERS = 256

_OTHERS_GO_FIRST_FOR = timedelta(seconds=1)


def hear(changes: Changes, offer: Offer) -> None:
    """Records an offer's reports and outcomes. Their tokens make that safe even for an outdated offer."""
    changes.releases[offer.server.id] = offer.server.release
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
        self.is_full = offer.server.draining
        self.free = offer.free
        self.bytes_left = limits.MESSAGE_BYTES - 20 * len(offer.held)
        self._changes = changes

    def room(self, *, for_pollers: bool) -> int:
        """At most how many more jobs it takes."""
        if self.is_full or not for_pollers:
            return 0 if self.is_full else max(self.free, 0)
        held = self._changes.board.by_server.get(self.offer.server.id, {})
        return max(MOST_POLLERS - sum(not job.slots for job in held.values()), 0)

    def reconcile(self) -> None:
        """Settles what the server holds with what it should hold."""
        changes, offer = self._changes, self.offer
        unwanted = set(offer.held)
        for job in list(changes.board.by_server.get(offer.server.id, {}).values()):
            if job.token in unwanted:
                if job.stop:
                    # The assignment may name its token a second time, in `timed_out`.
                    self.bytes_left -= 20
                else:
                    unwanted.remove(job.token)
            elif job.state != "waiting" and job.offer and job.offer < offer.sequence:
                self._hand_out_again(job)
        if unwanted:
            changes.stops[offer.server.id].extend(unwanted)

    def takes(self, group: Group) -> bool:
        return group.type not in self.offer.enough_of and self.may_run(group)

    def may_run(self, group: Group) -> bool:
        server, catalog = self.offer.server, self._changes.catalog
        may_run = catalog.may_run(group.type, server.release, server.types, newest_only=group.newest_only)
        return may_run and group.slots <= server.slots

    def accepts(self, job: Job) -> bool:
        """It takes a job that needs more slots than are free, and then no other: nothing may overtake it."""
        if self.is_full or (job.slots and self.free <= 0):
            return False
        # JSON writes a character in up to six bytes.
        texts = job.started_by + (job.tenant or "") + (job.owner or "") + (job.key or "")
        self.bytes_left -= job.args_bytes + 6 * len(texts) + (575 if job.queue else 425)
        if job.labels:
            self.bytes_left -= len(encode(job.labels)) + 10
        self.is_full = self.bytes_left < 0 or (job.slots != 1 and self._leaves_it_to_another(job))
        return not self.is_full

    def give(self, job: Job) -> bool:
        """Returns whether the job has started."""
        if is_overdue(job, self._changes.now):
            stop(self._changes, job, "deadline")
            return False
        start(self._changes, job, self.offer.server, self.offer.sequence)
        self._add(job)
        return True

    def _slots_for(self, job: Job) -> int:
        server = self.offer.server
        return job.slots if job.slots >= 0 else min(max(int(server.cpus), 1), server.slots, -job.slots)

    def _leaves_it_to_another(self, job: Job) -> bool:
        """For a moment, if it would have to wait here while another server has the slots."""
        board, now, needed = self._changes.board, self._changes.now, self._slots_for(job)
        others = (offer for server_id, offer in board.offers.items() if server_id != self.offer.server.id)
        if needed <= self.free or not any(offer.is_open(now) and offer.free >= needed for offer in others):
            return False
        if not board.left_to_others or board.left_to_others[0] != job.id:
            board.left_to_others = job.id, now
        return now - board.left_to_others[1] < _OTHERS_GO_FIRST_FOR

    def _hand_out_again(self, job: Job) -> None:
        """The server never saw this lease: it was lost, or crossed a newer offer."""
        changes = self._changes
        is_unwanted = job.state != "running" or job.stop or is_overdue(job, changes.now)
        if is_unwanted or _has_lost_its_place(changes, job) or not self.accepts(job):
            take_back(changes, job)
        else:
            job.offer = self.offer.sequence
            changes.touch(job)
            changes.count_start(job)
            self._add(job)

    def _add(self, job: Job) -> None:
        job.handed_over = True
        self.jobs.append(job)
        if job.slots == 1:
            self.free -= 1
        else:
            job.slots_taken = self._slots_for(job)
            self.free -= job.slots_taken
            job.claiming = (self.free < 0 and job.slots_taken > 0) or None


def _has_lost_its_place(changes: Changes, job: Job) -> bool:
    """Under a rate limit, a start that was granted a whole period ago has made room for others."""
    rate = rate_of(changes.catalog, changes.catalog.types[job.type].settings.limit)
    return bool(rate and job.started_at and job.started_at + rate.period <= changes.now)


def timed_out_tokens(changes: Changes, server_id: str) -> list[int]:
    """Of the attempts that this server is told to stop, those whose jobs then end as `timed_out`."""
    if not (stops := set(changes.stops[server_id])):
        return []
    held = changes.board.by_server.get(server_id, {}).values()
    return [job.token for job in held if job.token in stops and job.stop in ("deadline", "run_timeout")]


def lease_of(changes: Changes, job: Job, args: bytes, server: Server) -> Lease:
    assert job.token
    lease = Lease(
        job.id, job.token, job.type, Raw(args), job.attempt, job.attempts, job.started_by, job.tenant,
        job.owner, job.traceparent, job.timeout_seconds, job.losses >= ISOLATED_AFTER_LOSSES, job.log_bytes,
        labels=job.labels, older_release=server.release != changes.catalog.types[job.type].release,
    )  # fmt: skip
    if job.slots_taken is not None:
        lease.slots, lease.claiming = job.slots_taken, bool(job.claiming)
        if job.deadline:
            lease.begin_within_seconds = (job.deadline - changes.now).total_seconds()
    if job.queue:
        lease.lane = changes.catalog.app, job.queue, job.key or ""
    return lease
