"""Where a job's attempts lie on the line of its life, in percent of that line."""

from dataclasses import dataclass
from datetime import datetime

from jobyard.messages.api import Job, PastAttempt


@dataclass
class Bar:
    attempt: PastAttempt
    left: float
    width: float
    seconds: float
    waited_seconds: float


def timeline(job: Job) -> list[Bar]:
    """Each attempt, on a line from the job's creation to the end of its last attempt."""

    def since_creation(time: datetime) -> float:
        return max((time - job.created_at).total_seconds(), 0)

    def span_of(attempt: PastAttempt) -> tuple[float, float]:
        start = since_creation(attempt.started_at)
        if attempt.finished_at:
            return start, since_creation(attempt.finished_at)
        return start, start + (job.run_seconds or 0)

    spans = [span_of(attempt) for attempt in job.history]
    whole, bars, last_end = max((end for _, end in spans), default=0) or 1, [], 0.0
    for attempt, (start, end) in zip(job.history, spans, strict=True):
        width = max(100 * (end - start) / whole, 0.8)
        left = min(100 * start / whole, 100 - width)
        bars.append(Bar(attempt, round(left, 2), round(width, 2), end - start, max(start - last_end, 0)))
        last_end = end
    return bars
