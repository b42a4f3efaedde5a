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
        self.wants_ahead = 0
        self.ahead = []
        """Leases that it starts as slots come free."""
        self._from_ahead = set()
        self._sequence, self._is_open = 0, False
        self._outcomes, self._reports = {}, {}
        self.calls = {}
        """By token, each with the first offer that had it, if any."""
        self.answers = {}
        """To durable calls, by token."""

    @property
    def running(self):
        return [lease for token, lease in self.held.items() if token not in self.claiming]

    @property
    def is_gone(self):
        return self.state == "crashed"

    @property
    def _free(self):
        return self.facts.slots - sum(lease.slots for lease in self.held.values())

    def linger(self):
        """What it does when time passes: it hands back what has not begun, and reports what has."""
        self.ahead = []
        for lease in (self.held[token] for token in self.held if token in self._from_ahead):
            self._reports[lease.token] = [Report(lease.job_id, lease.token, active=True, seconds=0.1), None]
        self._from_ahead.clear()

    def offer(self, most=None):
        self._sequence, self._is_open = self._sequence + 1, True
        for news in (*self._outcomes.values(), *self._reports.values(), *self.calls.values()):
            news[1] = news[1] or self._sequence
        free = max(self._free, 0)
        return Offer(
            server=self.facts,
            sequence=self._sequence,
            free=free if most is None else min(free, most),
            ahead=max(self.wants_ahead - len(self.ahead), 0),
            held=[*self.held, *(lease.token for lease in self.ahead)],
            outcomes=[outcome for outcome, _ in self._outcomes.values()],
            reports=[report for report, _ in (*self._reports.values(), *self.calls.values())],
        )

    def call(self, lease, call):
        self.calls[lease.token] = [Report(lease.job_id, lease.token, active=True, call=call), None]

    def receive(self, assignment):
        for answer in assignment.answers:
            if (self.calls.get(answer.token, [None, None])[1] or float("inf")) <= assignment.sequence:
                del self.calls[answer.token]
                self.answers[answer.token] = answer
        for news in (self._outcomes, self._reports):
            for token, (_, sequence) in list(news.items()):
                if sequence and sequence <= (assignment.sequence or 0):
                    del news[token]
                    if news is self._outcomes:
                        self.calls.pop(token, None)
        if (
            (assignment.leases or assignment.ahead)
            and assignment.sequence == self._sequence
            and self._is_open
        ):
            self._is_open = False
            for lease in assignment.leases:
                self.held[lease.token] = lease
                if lease.claiming:
                    self.claiming[lease.token] = lease
                else:
                    self._world.note_beginning(self, lease)
            self._begin_those_that_fit()
            self.ahead += assignment.ahead
        self.ahead = [lease for lease in self.ahead if lease.token not in assignment.stop]
        self._fill_slots()
        for token in assignment.stop:
            if token in self.held:
                self.end(self.held[token], "stopped")

    def end(self, lease, kind="completed", **details):
        del self.held[lease.token]
        self.claiming.pop(lease.token, None)
        self._outcomes[lease.token] = [Outcome(lease.job_id, lease.token, kind, **details), None]
        self._world.note_outcome(lease, kind)
        self._begin_those_that_fit()
        self._fill_slots()

    def _begin_those_that_fit(self):
        for token, waiting in list(self.claiming.items()):
            if waiting.slots + sum(each.slots for each in self.running) <= self.facts.slots:
                del self.claiming[token]
                self._reports[token] = [Report(waiting.job_id, token, active=True), None]
                self._world.note_beginning(self, waiting)

    def _fill_slots(self):
        while self.ahead and self._free > 0:
            lease = self.ahead.pop(0)
            self.held[lease.token] = lease
            self._from_ahead.add(lease.token)
            self._world.note_beginning(self, lease)
