"""A server that follows the executors' protocol, and whose handlers end when and how they are told to."""

from jobyard.messages.leases import Offer, Outcome, Report
from jobyard.messages.leases import Server as Facts


class Server:
    def __init__(self, world, name, release, slots, types=None):
        self._world, self.id = world, name
        self.facts = Facts(id=name, name=name, release=release, cpus=2, slots=slots, types=types)
        self.state = "active"
        """As a roll call has it."""
        self.held = {}
        """Its leases, by token."""
        self.claiming = {}
        """Those that wait for their slots."""
        self._sequence, self._is_open = 0, False
        self._outcomes, self._reports = {}, {}
        """By token, each with the first offer that had it, if any."""

    @property
    def running(self):
        return [lease for token, lease in self.held.items() if token not in self.claiming]

    @property
    def is_gone(self):
        return self.state == "crashed"

    def offer(self, most=None):
        self._sequence, self._is_open = self._sequence + 1, True
        for news in (*self._outcomes.values(), *self._reports.values()):
            news[1] = news[1] or self._sequence
        free = max(self.facts.slots - sum(lease.slots for lease in self.held.values()), 0)
        return Offer(
            server=self.facts,
            sequence=self._sequence,
            free=free if most is None else min(free, most),
            held=list(self.held),
            outcomes=[outcome for outcome, _ in self._outcomes.values()],
            reports=[report for report, _ in self._reports.values()],
        )

    def receive(self, assignment):
        for news in (self._outcomes, self._reports):
            for token, (_, sequence) in list(news.items()):
                if sequence and sequence <= (assignment.sequence or 0):
                    del news[token]
        if assignment.leases and assignment.sequence == self._sequence and self._is_open:
            self._is_open = False
            for lease in assignment.leases:
                self.held[lease.token] = lease
                if lease.claiming:
                    self.claiming[lease.token] = lease
                else:
                    self._world.note_beginning(self, lease)
        for token in assignment.stop:
            if token in self.held:
                self.end(self.held[token], "stopped")

    def end(self, lease, kind="completed", **details):
        del self.held[lease.token]
        self.claiming.pop(lease.token, None)
        self._outcomes[lease.token] = [Outcome(lease.job_id, lease.token, kind, **details), None]
        self._world.note_outcome(lease, kind)
        for token, waiting in list(self.claiming.items()):
            if waiting.slots + sum(each.slots for each in self.running) <= self.facts.slots:
                del self.claiming[token]
                self._reports[token] = [Report(waiting.job_id, token, active=True), None]
                self._world.note_beginning(self, waiting)
