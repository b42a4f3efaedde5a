"""The attempts that a server holds, from their leases until their outcomes are stored."""

from collections.abc import Iterable

from jobyard.messages.leases import Lease
from jobyard_executor.attempts import Attempt
from jobyard_executor.resources import Resources
from jobyard_executor.slot_holder import Verdict


class Roster:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.awaited: list[int] = []
        """The jobs to take in spite of the cap on lenders, as a scheduler last advised."""
        self.running: dict[int, Attempt] = {}
        self.finished: dict[int, Attempt] = {}
        self.with_news: dict[int, Attempt] = {}
        """Those with progress or log lines to report. All three are by token."""
        self._unlaunched: list[Attempt] = []

    def hold(self, leases: Iterable[Lease]) -> None:
        """Takes their slots. Their handlers begin at `launch`."""
        for lease in leases:
            self.running[lease.token] = attempt = Attempt(self.resources, self, lease)
            self._unlaunched.append(attempt)

    def launch(self) -> None:
        for attempt in self._unlaunched:
            attempt.launch()
        self._unlaunched = []

    def stop(self, tokens: Iterable[int], verdict: Verdict = "stopped") -> None:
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

    def note_outcome(self, attempt: Attempt) -> None:
        token = attempt.lease.token
        self.finished[token] = self.running.pop(token)

    def note_given_up(self, attempt: Attempt) -> None:
        del self.running[attempt.lease.token]
