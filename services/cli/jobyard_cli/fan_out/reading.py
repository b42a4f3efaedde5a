"""Reads a file of either format as checked rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat

from jobyard.errors import Invalid
from jobyard_cli.fan_out.cells import Spelling
from jobyard_cli.fan_out.columns import Columns
from jobyard_cli.fan_out.csv_rows import csv_rows
from jobyard_cli.fan_out.json_rows import json_rows
from jobyard_cli.fan_out.numbers import Numbers
from jobyard_cli.fan_out.parameters import Parameters, Schema
from jobyard_cli.fan_out.rows import Row
from jobyard_cli.fan_out.source import Source

MOST_FAULTS = 10


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the user has said about the file."""

    key_field: str | None = None
    ignore: tuple[str, ...] = ()
    column: tuple[str, ...] = ()
    decimal_mark: str | None = None
    date_order: str | None = None


def read_rows(
    source: Source, schema: Schema | None, reading: Reading, note: Callable[[str], None]
) -> Iterator[Row]:
    """After the last row, or the tenth fault, raises an error that lists the faults."""
    columns = Columns(Parameters(schema), reading.key_field, reading.ignore, reading.column)
    spelling = Spelling(Numbers(reading.decimal_mark), reading.date_order)
    faults = []
    try:
        first, lines = _peek(source.lines())
        is_json = source.suffix in (".jsonl", ".ndjson", ".json") or first.lstrip().startswith(("{", "[{"))
        for row in (
            json_rows(lines, columns, spelling) if is_json else csv_rows(lines, columns, spelling, note)
        ):
            if isinstance(row, Row):
                yield row
                continue
            faults.append(str(row))
            if len(faults) == MOST_FAULTS:
                faults.append("The lines after these are not checked.")
                break
    except Invalid as error:
        faults.append(str(error))
    if faults:
        raise Invalid("\n".join([*faults, "Nothing was enqueued."]))


def _peek(lines: Iterator[str]) -> tuple[str, Iterator[str]]:
    """The first line that is not blank, and all of the lines."""
    for blanks, line in enumerate(lines):
        if line.strip():
            return line, chain(repeat("\n", blanks), [line], lines)
    raise Invalid(
        "the file is empty, as a failed export leaves it. A CSV file with no rows still has its header."
    )
