"""The geometry of the charts over time, in percent of their width and height, and what their tips say."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby

from jobyard.durations import in_words
from jobyard.messages.figures import Rollout
from jobyard_overview.dashboard.formats import compact, span

_ROUND_SPANS = (0.01, 0.1, 0.2, 1, 2, 10, 20, 60, 120, 600, 1200, 3600, 7200, 21600, 43200, 86400)
_LABEL_WIDTH = 16


@dataclass
class Chart:
    paths: dict[str, str]
    """By their CSS classes."""
    scale: tuple[str, str, str]
    """The values at its upper edge, halfway, and at its foot."""
    tips: list[str]
    """One for each period."""


@dataclass
class Mark:
    left: float
    label: str
    """Empty where that of the next mark would cover it."""


@dataclass
class Axis:
    """The periods that the charts of a page share, and the releases that began within them."""

    starts: list[datetime]
    period_seconds: int
    releases: list[Rollout] = field(default_factory=list)

    @property
    def seconds(self) -> int:
        return len(self.starts) * self.period_seconds

    @property
    def quarters(self) -> list[datetime]:
        return [self.starts[0] + timedelta(seconds=self.seconds * quarter / 4) for quarter in range(4)]

    @property
    def marks(self) -> list[Mark]:
        marks, room = [], math.inf
        for release in reversed(self.releases):
            left = round(100 * (release.at - self.starts[0]).total_seconds() / self.seconds, 2)
            marks.append(Mark(left, release.version[:14] if left + _LABEL_WIDTH <= room else ""))
            room = left if marks[-1].label else room
        return marks


def bars(series: Mapping[str, Sequence[int]]) -> Chart:
    """A stacked bar for each period, with the first series at the bottom. Its name is its CSS class."""
    periods = list(zip(*series.values(), strict=True))
    top = _round_up(max(map(sum, periods)))
    width, paths = 100 / len(periods), dict.fromkeys(series, "")
    for number, counts in enumerate(periods):
        left, floor = (number + 0.14) * width, 100.0
        for name, count in zip(series, counts, strict=True):
            if count:
                # One failure among a million jobs still shows.
                height = min(max(100 * count / top, 1.2), floor)
                paths[name] += f"M{left:.2f} {floor:.1f}v-{height:.1f}h{width * 0.72:.2f}v{height:.1f}z"
                floor -= height
    tips = [
        "\n".join(reversed([f"{count:,} {name}" for name, count in zip(series, counts, strict=True)]))
        for counts in periods
    ]
    return Chart(paths, (compact(top), compact(top // 2), "0"), tips)


def lines(series: Mapping[str, Sequence[float | None]]) -> Chart:
    """A line of seconds for each series, which breaks where it has none. The first has its area filled."""
    longest = max((each for values in series.values() for each in values if each is not None), default=1)
    top = next((each for each in _ROUND_SPANS if each >= longest), math.ceil(longest / 172_800) * 172_800)
    paths: dict[str, str] = {}
    for tone, values in zip(("busy", "warn"), series.values(), strict=False):
        runs = _unbroken_runs(values, top)
        points = [" ".join(f"{x:.2f} {y:.1f}" for x, y in run) for run in runs]
        if not paths:
            paths["area"] = "".join(
                f"M{run[0][0]:.2f} 100 {each}V100z" for run, each in zip(runs, points, strict=True)
            )
        paths[f"line {tone}"] = "".join(f"M{each}" for each in points)
        paths[f"dots {tone}"] = "".join(
            f"M{each}h0" for run, each in zip(runs, points, strict=True) if len(run) == 1
        )
    tips = [
        "\n".join(
            f"{name} {in_words(each)}" for name, each in zip(series, values, strict=True) if each is not None
        )
        for values in zip(*series.values(), strict=True)
    ]
    return Chart(paths, (span(top), span(top / 2), "0"), tips)


def _unbroken_runs(values: Sequence[float | None], top: float) -> list[list[tuple[float, float]]]:
    points = [
        None if seconds is None else (100 * (number + 0.5) / len(values), 100 - 100 * seconds / top)
        for number, seconds in enumerate(values)
    ]
    return [[point for point in run if point] for is_known, run in groupby(points, key=bool) if is_known]


def _round_up(count: int) -> int:
    scale: int = 10 ** (len(str(count)) - 1)
    return next(step * scale for step in (2, 4, 6, 8, 10) if step * scale >= count)
