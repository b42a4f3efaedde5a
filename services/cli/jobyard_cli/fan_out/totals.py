"""Tells when a file's last row is probably its totals. Only the user can be sure, so it is never dropped."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.names import quoted
from jobyard_cli.fan_out.rows import Row

_LABEL = re.compile(
    r"\W*((grand |sub)?(totals?|totale|totaal)|sum(a|ma|me)?|somme|gesamt\w*)\b", re.IGNORECASE
)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# With fewer, a row of data is their sum too easily: 1, 2, 3.
_FEWEST_UNLABELLED = 3


def check_last_row(last: Row, above: Iterable[bytes]) -> None:
    """A sum alone may be chance, so the row must also have a label, or lack a value that all others have.

    Most files are cleared by the first of the arguments `above`, and the rest is not read.
    """
    own = _values(last.args)
    totals = {name: number for name, value in own.items() if (number := _number(value))}
    labelled = any(isinstance(each, str) and _LABEL.match(each) for each in (last.key, *own.values()))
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
    # A sheet adds up its numbers before it rounds them for show.
    tolerance = 1e-3 if labelled else 1e-9
    sums = [name for name in totals if math.isclose(totals[name], addends[name], rel_tol=tolerance)]
    all_are_sums = len(sums) == len(totals) and all(counts[name] >= _FEWEST_UNLABELLED for name in sums)
    if sums and (labelled or (lacking and all_are_sums)):
        raise Invalid(
            f"line {last.line} looks like a row of totals, since its {quoted(sums[0])} is the sum of those"
            " above: remove it, or give --no-totals if it is a job\nNothing was enqueued."
        )


def _values(args: bytes) -> dict[str, Any]:
    return {name: value for name, value in decode(args, dict[str, Any]).items() if value not in (None, "")}


def _number(value: object) -> float | None:
    """A Decimal is text in JSON."""
    is_number = type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value))
    return float(str(value)) if is_number else None
