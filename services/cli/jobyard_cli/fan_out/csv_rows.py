"""The rows of a CSV file."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain, islice

from jobyard.errors import Invalid
from jobyard.names import quoted
from jobyard_cli.fan_out.cells import Spelling
from jobyard_cli.fan_out.columns import Columns
from jobyard_cli.fan_out.header import Header, find_header
from jobyard_cli.fan_out.parameters import Parameter
from jobyard_cli.fan_out.rows import Row, make_row
from jobyard_cli.fan_out.source import LINE_CHARS

_HEADER_WITHIN = 30


def csv_rows(
    lines: Iterator[str], columns: Columns, spelling: Spelling, note: Callable[[str], None]
) -> Iterator[Row | Invalid]:
    csv.field_size_limit(LINE_CHARS)
    head = list(islice(lines, _HEADER_WITHIN))
    header = find_header(head, columns)
    if not header:
        raise Invalid(f"there is no header in the first {_HEADER_WITHIN} lines")
    if any(line.strip(',;\t" \n') and "sep=" not in line for line in head[: header.start]):
        note(f"The header is on line {header.start + 1}. What stands above it is left out.")
    spelling.numbers.points_are_usual = header.delimiter == ","
    records = _records(chain(head[header.start :], lines), header)
    titles = [title.strip() for title in next(records)[1]]
    positions = [position for position, title in enumerate(titles) if title]
    try:
        columns.check_renamed(titles, "column")
        matched = columns.match([titles[position] for position in positions], "column")
    except Invalid as error:
        raise Invalid(f"line {header.start + 1}: {error}") from None
    width = positions[-1] + 1 if positions else 0
    untitled = [] if columns.ignores("") else [position for position in range(width) if not titles[position]]
    for line, cells in records:
        # Files that were joined repeat their header.
        if len(positions) > 1 and cells == titles:
            continue
        if stray := [
            position for position in (*untitled, *range(width, len(cells))) if _at(cells, position).strip()
        ]:
            advice = f"put a cell that holds {quoted(header.delimiter)} in quotes"
            advice = 'name it, or give --ignore ""' if stray[0] < width else f"name it, or {advice}"
            where = f"line {line}, column {stray[0] + 1}"
            yield Invalid(f"{where}: {quoted(cells[stray[0]])} is in a column with no name: {advice}")
        elif len(cells) == 1 < width:
            alone = f"line {line}, column 1: {quoted(cells[0])} stands alone"
            yield Invalid(
                f"{alone}: give the row {width} cells with {quoted(header.delimiter)}, or remove it"
            )
        else:
            named = [_at(cells, position) for position in positions]
            yield make_row(line, zip(matched, named, strict=True), Parameter.from_cell, spelling)


def _records(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with the line on which it starts."""
    padded = header.is_padded
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=padded, strict=True)
    line = header.start + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, [cell.strip(" ") for cell in cells] if padded else cells
            line = header.start + reader.line_num + 1
    except csv.Error as error:
        advice = 'close each quoted cell just before the delimiter, and write a quote inside it as ""'
        raise Invalid(f"line {line}: the quotes do not pair up ({error}): {advice}") from None


def _at(cells: list[str], position: int) -> str:
    """Some programs leave out a row's last cells when they are empty."""
    return cells[position] if position < len(cells) else ""
