"""The rows of a JSON Lines file."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Raw

from jobyard.errors import Invalid, Malformed
from jobyard.messages.codec import decode
from jobyard_cli.fan_out.cells import Spelling
from jobyard_cli.fan_out.columns import Column, Columns
from jobyard_cli.fan_out.parameters import Parameter
from jobyard_cli.fan_out.rows import Row, make_row

_ONE_PER_LINE = "write one whole object on each line, as `jq -c` does"


def json_rows(lines: Iterator[str], columns: Columns, spelling: Spelling) -> Iterator[Row | Invalid]:
    seen: set[str] = set()

    @lru_cache(maxsize=64)
    def matched(names: tuple[str, ...]) -> list[Column]:
        seen.update(filter(columns.knows, names))
        return columns.match(names, "member")

    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            members = decode(line.encode(), dict[str, Raw])
        except Invalid as error:
            yield _unreadable(number, line, error)
            continue
        try:
            cells = zip(matched(tuple(members)), members.values(), strict=True)
        except Invalid as error:
            yield Invalid(f"line {number}: {error}")
        else:
            yield make_row(number, cells, Parameter.from_json, spelling)
    columns.check_renamed(seen, "member")


def _unreadable(number: int, line: str, error: Invalid) -> Invalid:
    if not isinstance(error, Malformed):
        return Invalid(f"line {number}, column 1: {error}: {_ONE_PER_LINE}")
    cause, column = str(error), len(line.rstrip()) + 1
    if at := re.search(r" \(byte (\d+)\)$", cause):
        cause, column = cause[: at.start()], len(line.encode()[: int(at[1])].decode(errors="ignore")) + 1
    return Invalid(f"line {number}, column {column}: {cause}: {_ONE_PER_LINE}")
