"""Finds a CSV file's header and delimiter in its first lines."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from jobyard_cli.fan_out.columns import Columns

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)


class Header(NamedTuple):
    start: int
    """How many lines come before it."""
    delimiter: str
    titles: list[str]

    @property
    def width(self) -> int:
        return sum(1 for title in self.titles if title.strip())

    @property
    def is_padded(self) -> bool:
        """Whether the file sets its cells apart with spaces, as in `a, b`, which are then no part of them."""
        named = [title for title in self.titles if title.strip()]
        before, after = (all(t[0] == " " for t in named[1:]), all(t[-1] == " " for t in named[:-1]))
        return len(named) > 1 and (before or after)


def find_header(lines: Sequence[str], columns: Columns) -> Header | None:
    """The first line that names the most parameters. None if the lines are empty."""
    declared = _DECLARED.fullmatch(lines[0]) if lines else None
    found = list(_candidates(lines, 1 if declared else 0, declared[1] if declared else _DELIMITERS))
    if not found:
        return None

    def known(header: Header) -> int:
        return len({title for title in header.titles if columns.knows(title.strip(' "'))})

    if not any(map(known, found)):
        # The first row of several cells is the best sign where the names say nothing.
        start = next((each.start for each in found if each.width > 1), found[0].start)
        return max((each for each in found if each.start == start), key=lambda each: each.width)
    best = max(found, key=lambda each: (known(each), -each.start))
    if not columns.parameters.takes_any_name or columns.parameters.required:
        return best
    # This handler's header need name no parameter, so a row of data that happens to must not pass for it.
    return next(each for each in found if each.delimiter == best.delimiter and each.width >= best.width)


def _candidates(lines: Sequence[str], first: int, delimiters: str) -> Iterator[Header]:
    for start in range(first, len(lines)):
        if not lines[start].strip(f'{delimiters} "\n'):
            continue
        for delimiter in delimiters:
            with suppress(csv.Error, ValueError):
                yield Header(start, delimiter, next(csv.reader(lines[start:], delimiter=delimiter)))
