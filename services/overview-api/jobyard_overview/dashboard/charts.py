"""The geometry of the charts, in percent of their width and height."""

import math
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from jobyard.messages.api import Activity, Job, PastAttempt

_ROUND_SPANS = (0.01, 0.1, 0.2, 1, 2, 10, 20, 60, 120, 600, 1200, 3600, 7200, 21600, 43200, 86400)


@dataclass
class Chart:
    """`top` is the value at its upper edge, and half of it is a round number too."""

    top: float
    paths: dict[str, str]


def throughput(activity: Activity) -> Chart:
    """A stacked bar for each period, with failures at the bottom where they can be compared."""
    periods = activity.periods
    top = _round_up(max(each.failed + each.canceled + each.completed for each in periods))
    width, paths = 100 / len(periods), {"failed": "", "canceled": "", "completed": ""}
    for number, period in enumerate(periods):
        left, floor = (number + 0.14) * width, 100.0
        for state in paths:
            if count := getattr(period, state):
                # One failure among a million jobs still shows.
                height = min(max(100 * count / top, 1.2), floor)
                paths[state] += f"M{left:.2f} {floor:.1f}v-{height:.1f}h{width * 0.72:.2f}v{height:.1f}z"
                floor -= height
    return Chart(top, paths)


def wait(activity: Activity) -> Chart:
    """A line, which breaks where no job started."""
    waits = [period.average_queue_seconds for period in activity.periods]
    longest = max((each for each in waits if each is not None), default=1)
    top = next((span for span in _ROUND_SPANS if span >= longest), math.ceil(longest / 172_800) * 172_800)
    points = [
        None if seconds is None else (100 * (number + 0.5) / len(waits), 100 - 100 * seconds / top)
        for number, seconds in enumerate(waits)
    ]
    line = area = dots = ""
    for _, run in groupby(points, key=bool):
        if known := [point for point in run if point]:
            joined = " ".join(f"{x:.2f} {y:.1f}" for x, y in known)
            line += f"M{joined}"
            dots += f"M{joined}h0" if len(known) == 1 else ""
            area += f"M{known[0][0]:.2f} 100 {joined}V100z"
    return Chart(top, {"area": area, "line": line, "dots": dots})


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


def _round_up(count: int) -> int:
    scale: int = 10 ** (len(str(count)) - 1)
    return next(step * scale for step in (2, 4, 6, 8, 10) if step * scale >= count)
