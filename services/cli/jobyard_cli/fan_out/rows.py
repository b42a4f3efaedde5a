"""What either format makes of one row."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from msgspec import Raw

from jobyard import limits
from jobyard.errors import Invalid
from jobyard.messages.codec import decode, encode
from jobyard.names import quoted
from jobyard.values import check_value
from jobyard_cli.fan_out.cells import Spelling
from jobyard_cli.fan_out.columns import Column
from jobyard_cli.fan_out.parameters import Parameter

Cell = TypeVar("Cell", str, Raw)


class Row(NamedTuple):
    line: int
    args: bytes
    key: str | None


def make_row(
    line: int,
    cells: Iterable[tuple[Column, Cell]],
    read: Callable[[Parameter, Cell, Spelling], bytes | None],
    spelling: Spelling,
) -> Row | Invalid:
    """A fault is returned, so that reading goes on and finds the next one too."""
    args, key = {}, None
    for column, cell in cells:
        try:
            value = read(column.parameter, cell, spelling) if column.parameter else None
            if column.parameter and value is not None:
                args[column.parameter.name] = Raw(value)
            if column.is_key:
                # From the value where there is one, so that 7 and 007 are one lane if they are one number.
                key = _key(value or (encode(cell) if isinstance(cell, str) else bytes(cell)))
        except Invalid as error:
            noun, shown = ("column", quoted(cell)) if isinstance(cell, str) else ("member", _shown(cell))
            return Invalid(f"line {line}, {noun} {quoted(column.title)}: {shown} {error}")
    encoded = encode(args)
    try:
        check_value(encoded, f"line {line}: the arguments")
    except Invalid as error:
        return error
    return Row(line, encoded, key)


def _key(value: bytes) -> str:
    key = decode(value, str) if value.startswith(b'"') else value.decode()
    if value == b"null" or value.startswith((b"[", b"{")) or not 0 < len(key) <= limits.TEXT_CHARS:
        raise Invalid(f"cannot be a key: give a number, or text of 1 to {limits.TEXT_CHARS} characters")
    if "\0" in key:
        raise Invalid("cannot be a key, since it holds NUL")
    return key


def _shown(value: Raw) -> str:
    return quoted(bytes(value).decode())[1:-1]
