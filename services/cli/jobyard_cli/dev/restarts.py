"""When to start again a process that has ended."""

FIRST_DELAY = 0.2
LONGEST_DELAY = 5.0
STEADY_AFTER = 10.0


class Backoff:
    """Delays that double while a process keeps dying young, and start over once it has lasted."""

    def __init__(self) -> None:
        self.due: float | None = None
        self._started = float("-inf")
        self._delay = FIRST_DELAY

    def ended(self, now: float) -> float:
        """Set `due`, and give the delay until then."""
        lasted = now - self._started >= STEADY_AFTER
        self._delay = FIRST_DELAY if lasted else min(self._delay * 2, LONGEST_DELAY)
        self.due = now + self._delay
        return self._delay

    def started(self, now: float) -> None:
        self._started, self.due = now, None
