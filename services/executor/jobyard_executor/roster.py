"""The attempts that a server holds, from their leases until their outcomes are stored."""

from collections.abc import Iterable

from jobyard.messages.leases import Lease
from jobyard_executor.ahead import Ahead
from jobyard_executor.attempts import Attempt
from jobyard_executor.resources import Resources
from jobyard_executor.slot_holder import Verdict

ANNOUNCE_SECONDS = 0.05


class Roster:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.awaited: list[int] = []
        """The jobs to take in spite of the cap on lenders, as a scheduler last advised."""
        self.running: dict[int, Attempt] = {}
        self.finished: dict[int, Attempt] = {}
        self.with_news: dict[int, Attempt] = {}
        """Attempts with progress or log lines to report. These three dicts are keyed by token."""
        self.ahead = Ahead(resources.slots.free)
        self.unannounced: dict[int, Attempt] = {}
        """Attempts that began from `ahead`, and that no scheduler knows to be running."""
        self._unlaunched: list[Attempt] = []
        self._last_back_off = 0
        """The token of the latest attempt that snoozed with `hold_limit`."""

    def hold(self, leases: Iterable[Lease]) -> None:
        """Takes their slots. Their handlers begin at `launch`."""
        for lease in leases:
            self.running[lease.token] = attempt = Attempt(self.resources, self, lease)
            self._unlaunched.append(attempt)

    def launch(self) -> None:
        for attempt in self._unlaunched:
            attempt.launch()
        self._unlaunched = []

    def fill_slots(self) -> None:
        """Starts jobs that are held ahead in the slots that are free."""
        resources = self.resources
        # Until a scheduler has stored a back-off, any of these jobs may be one that it should hold.
        if resources.stopping or self._last_back_off in self.finished:
            self.ahead.hand_back()
        while resources.free_slots and (lease := self.ahead.next()):
            self.running[lease.token] = self.unannounced[lease.token] = attempt = Attempt(
                resources, self, lease
            )
            attempt.is_from_ahead = True
            attempt.launch()

    def announce_slow_starts(self) -> None:
        """A quick job's outcome says that it has begun, which saves writing its row twice."""
        for token, attempt in list(self.unannounced.items()):
            if attempt.seconds > ANNOUNCE_SECONDS:
                self.with_news[token] = self.unannounced.pop(token)

    def stop(self, tokens: list[int], verdict: Verdict = "stopped") -> None:
        if tokens and not set(tokens).isdisjoint(self.ahead.tokens):
            self.ahead.hand_back()
            self.resources.changed.set()
        for token in tokens:
            if attempt := self.running.get(token):
                attempt.stop(verdict)

    def give_up_claims(self) -> None:
        for attempt in list(self.running.values()):
            if attempt.is_claiming:
                attempt.give_up()

    # What its attempts tell it

    def note_news(self, attempt: Attempt) -> None:
        self.with_news[attempt.lease.token] = attempt

    def note_outcome(self, attempt: Attempt, slot_seconds: float) -> None:
        token = attempt.lease.token
        self.finished[token] = self.running.pop(token)
        self.unannounced.pop(token, None)
        if (outcome := attempt.outcome) and outcome.hold_limit:
            self._last_back_off = token
        if outcome and attempt.lease.slots:
            logged = attempt.buffer.size if attempt.buffer else 0
            self.ahead.note_attempt(slot_seconds, len(outcome.result or b"") + logged)
            self.fill_slots()

    def note_given_up(self, attempt: Attempt) -> None:
        del self.running[attempt.lease.token]
