"""Where a job's attempts, a flow's calls and its children lie on their bars, in percent of a bar."""

from dataclasses import dataclass
from datetime import UTC, datetime

from jobyard.messages.api import Job, PastAttempt
from jobyard.messages.steps import ChildCounts, Step

_LEAST_WIDTH = 0.8
_SHARE_TONES = {
    "completed": "good",
    "failed": "bad",
    "timed_out": "bad",
    "canceled": "warn",
    "skipped": "warn",
    "unfinished": "calm",
    "not_started": "plain",
}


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
        # A flow's run time is that of all of its stretches.
        return start, since_creation(datetime.now(UTC)) if job.flow else start + (job.run_seconds or 0)

    spans = [span_of(attempt) for attempt in job.history]
    whole, bars, last_end = max((end for _, end in spans), default=0) or 1, [], 0.0
    for attempt, (start, end) in zip(job.history, spans, strict=True):
        bars.append(Bar(attempt, *_placed(start, end, whole), end - start, max(start - last_end, 0)))
        last_end = end
    # A flow's calls show its waits, which use up no attempt.
    return [bar for bar in bars if bar.attempt.outcome != "waited"]


@dataclass
class StepBar:
    step: Step
    left: float
    width: float
    ahead: float
    """How much of a sleep, or of the time until a timeout, is still to come."""
    seconds: float


def step_bars(steps: list[Step], now: datetime) -> list[StepBar]:
    """Each call, on a line from the start of the first to the end of the last."""
    if not steps:
        return []
    began = min(step.started_at for step in steps)

    def times_of(step: Step) -> list[float]:
        end = max(step.finished_at or now, step.started_at)
        planned = max(step.until or end, end) if step.state == "waiting" else end
        return [(time - began).total_seconds() for time in (step.started_at, end, planned)]

    times = [times_of(step) for step in steps]
    whole, bars = max(planned for *_, planned in times) or 1, []
    for step, (start, end, planned) in zip(steps, times, strict=True):
        left, width = _placed(start, end, whole)
        bars.append(
            StepBar(step, left, width, round(max(100 * planned / whole - left - width, 0), 2), end - start)
        )
    return bars


def _placed(start: float, end: float, whole: float) -> tuple[float, float]:
    """Its left edge and its width, which is enough to be seen."""
    width = max(100 * (end - start) / whole, _LEAST_WIDTH)
    return round(min(100 * start / whole, 100 - width), 2), round(width, 2)


@dataclass
class Share:
    """The children in one state, as a part of one bar. `states` is their filter in the job list."""

    name: str
    jobs: int
    tone: str
    states: str | None
    left: float
    width: float


def shares(counts: ChildCounts) -> list[Share]:
    """One failure among a million still shows."""
    jobs = {name: count for name in _SHARE_TONES if (count := getattr(counts, name))}
    weights = {name: max(100 * count / counts.total, _LEAST_WIDTH) for name, count in jobs.items()}
    found, left = [], 0.0
    for name, weight in weights.items():
        width = 100 * weight / sum(weights.values())
        states = {"unfinished": "waiting,running", "not_started": None}.get(name, name)
        found.append(Share(name, jobs[name], _SHARE_TONES[name], states, round(left, 2), round(width, 2)))
        left += width
    return found
