"""The summary as an SVG chart: a group of bars for each kind of work, each group on its own scale."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from tests.benchmarks.results import Result

WIDTH, LABELS, LONGEST_BAR, LINE = 920, 390, 390, 20

# An image cannot know its page's theme, so the colours are of a middle lightness that shows on both.
TEXT, OURS, THEIRS, MET, MISSED = "#747d88", "#2f81f7", "#8c959f", "#2a9147", "#e0453f"


def chart(results: Sequence[Result]) -> str:
    parts, y = [], LINE
    for _, group in groupby(results, key=lambda result: result.work):
        lines = list(_lines(list(group)))
        parts += [f'<g transform="translate(10 {y + LINE * n})">{line}</g>' for n, line in enumerate(lines)]
        y += LINE * len(lines) + LINE // 2
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y - LINE}" width="{WIDTH}"'
            f' role="img" font-family="system-ui, sans-serif" font-size="13" fill="{TEXT}">',
            "<title>Jobyard's benchmark figures, beside its peers and targets</title>",
            *parts,
            "</svg>\n",
        ]
    )


def _lines(group: list[Result]) -> Iterator[str]:
    """All results have the same figure for Jobyard."""
    first = group[0]
    heading = f'<text font-weight="600">{escape(first.work)}</text>'
    for result in group:
        if result.verdict:
            is_ratio = result.ratio and not result.target.is_percent
            words = f"target {result.target}: {result.verdict.partition(':')[0]}"
            words = f"ratio {result.ratio:.2f}, {words}" if is_ratio else words
            colour = MET if result.verdict == "met" else MISSED
            yield f'{heading}<text x="{WIDTH - 20}" text-anchor="end" fill="{colour}">{escape(words)}</text>'
            heading = ""
    if heading:
        yield heading

    sides = [(first.ours, OURS), *((result.theirs, THEIRS) for result in group)]
    bars = [(side, colour) for side, colour in sides if side]
    longest = 100 if first.unit == "%" else max((side.value for side, _ in bars), default=0)
    for side, colour in bars:
        length = max(1, LONGEST_BAR * side.value / longest)
        yield (
            f'<text x="{LABELS - 8}" text-anchor="end">{escape(side.name)}</text>'
            f'<rect x="{LABELS}" y="-12" width="{length:.0f}" height="15" rx="2" fill="{colour}"/>'
            f'<text x="{LABELS + length + 6:.0f}">{escape(first.figure(side))}</text>'
        )
