"""What a server has to tell, cut to the size of one message."""

from jobyard import limits
from jobyard.messages.codec import encode
from jobyard.messages.flows import Answer, Call
from jobyard.messages.leases import Outcome, Report
from jobyard_executor.attempts import Attempt
from jobyard_executor.roster import Roster

# As JSON: a token with its comma, and an outcome apart from its result.
_TOKEN_BYTES, _OUTCOME_BYTES = 17, 145


class OfferContents:
    """Nothing is forgotten until `stored` is called, so the next offer repeats an unanswered one."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._room = limits.MESSAGE_BYTES - _TOKEN_BYTES * (
            len(roster.running) + len(roster.finished) + len(roster.ahead)
        )
        self._reported: list[tuple[Attempt, object, int]] = []
        """Each attempt in `reports`, with the progress and the number of lines that went out."""
        self._calls: dict[int, tuple[Attempt, Call]] = {}
        self.reports: list[Report] = []
        self.outcomes: list[Outcome] = []
        self.held = list(roster.running)
        self.while_stopping = roster.resources.stopping
        # Finished attempts come first, so that a talkative handler cannot hold up their outcomes.
        for token, attempt in roster.finished.items():
            whole = token not in roster.with_news or self._add_report(attempt)
            if not (whole and self._add_outcome(attempt)):
                self.held.append(token)
        for attempt in list(roster.with_news.values()):
            if not attempt.outcome:
                self._add_report(attempt)
        self.is_partial = self._room < 0
        """Something was left out, so another offer should follow at once."""
        # Work that ends faster than its outcomes and logs are stored would pile up here.
        if self.is_partial or roster.resources.lenders.is_at_cap:
            roster.ahead.hand_back()
        self.held += roster.ahead.tokens
        self.free = 0 if self.is_partial else roster.resources.free_slots
        self.ahead = 0 if self.is_partial or roster.resources.lenders else roster.ahead.wanted

    def stored(self, answers: list[Answer]) -> None:
        roster = self._roster
        for answer in answers:
            if sent := self._calls.get(answer.token):
                sent[0].answered(sent[1], answer)
        for attempt, progress, lines in self._reported:
            # Taken off first: a handler's thread may put it back at any moment.
            roster.with_news.pop(attempt.lease.token, None)
            if attempt.buffer:
                del attempt.buffer.lines[:lines]
            if attempt.progress is not progress or attempt.call or (attempt.buffer and attempt.buffer.lines):
                roster.with_news[attempt.lease.token] = attempt
        for outcome in self.outcomes:
            del roster.finished[outcome.token]
            roster.with_news.pop(outcome.token, None)

    def _fits(self, size: int) -> bool:
        self._room -= size
        return self._room >= 0

    def _add_outcome(self, attempt: Attempt) -> bool:
        outcome = attempt.outcome
        assert outcome
        size = len(encode(outcome)) if outcome.error else len(outcome.result or b"") + _OUTCOME_BYTES
        if fits := self._fits(size):
            self.outcomes.append(outcome)
        return fits

    def _add_report(self, attempt: Attempt) -> bool:
        """Returns whether all of its news fitted."""
        progress = attempt.progress
        report = Report(attempt.lease.job_id, attempt.lease.token, *(progress or ()))
        report.active, report.call = attempt.lease.claiming, attempt.call
        if attempt.is_from_ahead:
            report.active, report.seconds = (
                True,
                attempt.outcome.seconds if attempt.outcome else attempt.seconds,
            )
        if not self._fits(len(encode(report)) + 20):
            return False
        if attempt.call:
            self._calls[report.token] = attempt, attempt.call
        for line in list(attempt.buffer.lines) if attempt.buffer else ():
            if not self._fits(len(encode(line)) + 1):
                break
            report.lines.append(line)
        self.reports.append(report)
        self._reported.append((attempt, progress, len(report.lines)))
        return self._room >= 0
