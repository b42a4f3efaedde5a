"""How long a failed job waits for its next attempt."""

from datetime import timedelta

JITTER = 0.2


def retry_wait(failures: int, backoff_seconds: float, max_backoff_seconds: float, chance: float) -> timedelta:
    """`chance`, from 0 to 1, lengthens the wait by up to a fifth, so jobs that failed together spread out."""
    doubled = backoff_seconds * 2.0 ** min(failures - 1, 64)
    return timedelta(seconds=min(doubled * (1 + JITTER * chance), max_backoff_seconds))
