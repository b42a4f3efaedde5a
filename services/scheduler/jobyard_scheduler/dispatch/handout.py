"""The jobs that go to one offer, within its server's slots and the size of one message."""

from datetime import timedelta

from msgspec.structs import replace

from jobyard import limits
from jobyard.messages.codec import encode
from jobyard.messages.leases import Offer
from jobyard_scheduler.dispatch.reservations import may_reserve
from jobyard_scheduler.engine.effects import change
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.rules import would_go_back
from jobyard_scheduler.jobs.job import Job
from jobyard_scheduler.jobs.phases import Lease, Ready, Reserved
from jobyard_scheduler.jobs.transitions import before_lease, is_overdue, started, stopped
from jobyard_server.ordering.rotation import Group

# Pollers take no slots, so this is all that keeps a flood of them from drowning a server.
MOST_POLLERS = 256
OTHERS_GO_FIRST_FOR = timedelta(seconds=1)


class Handout:
    def __init__(self, turn: Turn, offer: Offer) -> None:
        self._turn, self.offer, self.server = turn, offer, offer.server
        self.jobs: list[Job] = []
        self.free = offer.free
        self.is_ahead = False
        """Once set, `free` counts the jobs that it may still reserve."""
        self.bytes_left = limits.MESSAGE_BYTES - 40 * len(offer.held)
        if answers := turn.flows.answers.get(offer.server.id):
            self.bytes_left -= len(encode(answers))
        self.is_full = False

    def room(self, *, for_pollers: bool) -> int:
        """At most how many more jobs it takes."""
        if self.is_full or not for_pollers:
            return 0 if self.is_full else max(self.free, 0)
        held = self._turn.state.by_server.get(self.server.id, {})
        return max(MOST_POLLERS - sum(not job.slots for job in held.values()), 0)

    def go_ahead(self) -> None:
        """From here on it reserves jobs. Call it once every server's slots have been filled."""
        self.is_ahead, self.free = True, self.offer.ahead if self.free == 0 else 0

    def may_run(self, group: Group) -> bool:
        server, catalog = self.server, self._turn.catalog
        may_run = catalog.may_run(group.type, server.release, server.types, newest_only=group.newest_only)
        return may_run and group.slots <= server.slots

    def give(self, job: Job) -> bool:
        """False if it is full. It takes a job that needs more slots than are free, and then no other."""
        turn = self._turn
        assert job.id not in turn.state.leased, "the ready index has an outdated copy of the job"
        if self.is_full or (job.slots and self.free <= 0) or (self.is_ahead and not may_reserve(turn, job)):
            return False
        if is_overdue(job, turn.now):
            change(turn, job, stopped(job, turn, "deadline"))
            return True
        if job.flow and would_go_back(job, self.server.release, turn.catalog):
            change(turn, job, replace(job, newest_only=True))
            turn.is_unfinished = True
            return True
        # JSON writes a character in up to six bytes.
        texts = job.started_by + (job.tenant or "") + (job.owner or "") + (job.key or "")
        self.bytes_left -= job.args_bytes + 6 * len(texts) + (625 if job.queue else 475)
        if job.labels:
            self.bytes_left -= len(encode(job.labels)) + 10
        slots = 1 if job.slots == 1 else self._slots_for(job)
        self.is_full = self.bytes_left < 0 or (
            slots > self.free and slots > 0 and self._leaves_to_another(job, slots)
        )
        if self.is_full:
            return False
        self.free -= slots
        # Random, so a failover to a database that is behind cannot repeat one. It fits a double, for
        # executors in languages that have no other integers.
        token, server = turn.state.random.getrandbits(53) or 1, self.server
        if self.is_ahead:
            phase = Reserved.of(job.phase, token, self.offer.sequence, server.id, server.name)
            self.jobs.append(change(turn, job, replace(job, phase=phase)))
            return True
        assert type(job.phase) is Ready
        taken = None if job.slots == 1 else slots
        lease = Lease(token, server.id, self.offer.sequence, job.phase.due_at, taken, before_lease(job))
        after = started(job, turn.now, self.server.name, lease, has_its_slots=self.free >= 0 or not slots)
        self.jobs.append(change(turn, job, after))
        return True

    def _slots_for(self, job: Job) -> int:
        server = self.server
        return job.slots if job.slots >= 0 else min(max(int(server.cpus), 1), server.slots, -job.slots)

    def _leaves_to_another(self, job: Job, slots: int) -> bool:
        """For a moment, if it would have to wait here while another server has the slots."""
        state, now = self._turn.state, self._turn.now
        if not any(
            each.message.free >= slots for key, each in state.open_offers.items() if key != self.server.id
        ):
            return False
        if not state.left_to_others or state.left_to_others[0] != job.id:
            state.left_to_others = job.id, now
        return now - state.left_to_others[1] < OTHERS_GO_FIRST_FOR
