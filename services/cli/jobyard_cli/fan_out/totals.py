"""Tells when a row is probably totals or subtotals. Only the user can be sure, so it is never dropped."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.names import quoted
from jobyard_cli.fan_out.reading import MOST_FAULTS
from jobyard_cli.fan_out.rows import Row
from jobyard_cli.fan_out.spool import Spool

# Anywhere in a cell, since a sheet labels a group's subtotals like "North Total".
_LABEL = re.compile(
    r"\b((sub)?(totals?|totale|totaal)|(zwischen)?sum(a|ma|me)?|somme|gesamt\w*|(teil)?ergebnis)\b",
    re.IGNORECASE,
)
_PART_OF_A_LABEL = re.compile(rb"tota|sum|somme|gesamt|ergebnis")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# With fewer, a row of data is their sum too easily: 1, 2, 3.
_FEWEST_UNLABELLED = 3
# A sheet adds up its numbers before it rounds them for show.
_ROUNDING = 1e-3


def check_for_totals(spool: Spool) -> None:
    if spool.last:
        _check_last_row(spool.last, (row.args for row in islice(spool, spool.rows - 1)))
    if spool.mentions(_PART_OF_A_LABEL) and (faults := list(islice(_subtotals(spool), MOST_FAULTS))):
        advice = "Remove every such row, or give --no-totals if they are jobs."
        raise Invalid("\n".join([*faults, advice, "Nothing was enqueued."]))


def _subtotals(rows: Iterable[Row]) -> Iterator[str]:
    """Names the labelled rows that add up those since the last label.

    A long file has many chances, so each number must be a sum, or as in the row above, like a group's number.
    """
    addends: defaultdict[str, float] = defaultdict(float)
    above: dict[str, float] = {}
    for row in rows:
        values = _values(row.args)
        numbers = _numbers(values)
        if not _is_labelled(row, values):
            for name, number in numbers.items():
                addends[name] += number
            above = numbers
            continue
        sums = [name for name in numbers if math.isclose(numbers[name], addends[name], rel_tol=_ROUNDING)]
        if sums and all(name in sums or numbers[name] == above.get(name) for name in numbers):
            yield (
                f"line {row.line} looks like a row of subtotals,"
                f" since its {quoted(sums[0])} is the sum of the group above"
            )
        addends.clear()


def _check_last_row(last: Row, above: Iterable[bytes]) -> None:
    """A sum alone may be chance, so the row must also have a label, or lack a value that all others have.

    Most files are cleared by the first of the arguments `above`, and the rest is not read.
    """
    own = _values(last.args)
    totals, labelled = _numbers(own), _is_labelled(last, own)
    lacking: set[str] | None = None
    addends: defaultdict[str, float] = defaultdict(float)
    counts: defaultdict[str, int] = defaultdict(int)
    for args in above:
        values = _values(args)
        lacking = values.keys() - own.keys() if lacking is None else lacking & values.keys()
        if not (totals and (labelled or lacking)):
            return
        for name in totals:
            if number := _number(values.get(name)):
                addends[name] += number
                counts[name] += 1
    tolerance = _ROUNDING if labelled else 1e-9
    sums = [name for name in totals if math.isclose(totals[name], addends[name], rel_tol=tolerance)]
    all_are_sums = len(sums) == len(totals) and all(counts[name] >= _FEWEST_UNLABELLED for name in sums)
    if sums and (labelled or (lacking and all_are_sums)):
        raise Invalid(
            f"line {last.line} looks like a row of totals, since its {quoted(sums[0])} is the sum of those"
            " above: remove it, or give --no-totals if it is a job\nNothing was enqueued."
        )


def _values(args: bytes) -> dict[str, Any]:
    return {name: value for name, value in decode(args, dict[str, Any]).items() if value not in (None, "")}


def _is_labelled(row: Row, values: dict[str, Any]) -> bool:
    return any(isinstance(each, str) and _LABEL.search(each) for each in (row.key, *values.values()))


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {name: number for name, value in values.items() if (number := _number(value))}


def _number(value: object) -> float | None:
    """A Decimal is text in JSON."""
    is_number = type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value))
    return float(str(value)) if is_number else None
