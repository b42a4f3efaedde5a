"""Named SQL statements, kept in `.sql` files beside the code that uses them.

A statement follows a line `-- name: its_name`, and its parameters are written `$like_this`.
"""

import re
from collections.abc import AsyncIterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from asyncpg import Connection, Record

_PARAMETER = re.compile(r"\$([a-z_][a-z_0-9]*)")
# Arrays of whole numbers go as text, which is ten times as fast as asyncpg's encoding of each element.
_NUMBERS = re.compile(r"\$([a-z_]+)::(?:bigint|integer|smallint)\[\]")


class Statement:
    def __init__(self, source: str) -> None:
        self._source = source
        self._names = list(dict.fromkeys(_PARAMETER.findall(source)))
        self._numbers = set(_NUMBERS.findall(source))
        self.sql = _PARAMETER.sub(self._placeholder, source)

    def _placeholder(self, match: re.Match[str]) -> str:
        return f"${self._names.index(match[1]) + 1}" + ("::text" if match[1] in self._numbers else "")

    def filled(self, **parts: str) -> "Statement":
        """A copy with each `{part}` replaced. Parts are SQL from the source code, never from a user."""
        return Statement(re.sub(r"\{(\w+)\}", lambda match: parts.get(match[1], match[0]), self._source))

    async def rows(self, connection: Connection, **values: object) -> list[Record]:
        return await connection.fetch(self.sql, *self._arguments(values))

    async def row(self, connection: Connection, **values: object) -> Record | None:
        return await connection.fetchrow(self.sql, *self._arguments(values))

    async def value(self, connection: Connection, **values: object) -> Any:
        return await connection.fetchval(self.sql, *self._arguments(values))

    def stream(self, connection: Connection, at_a_time: int, **values: object) -> AsyncIterable[Record]:
        """Reads a few rows at a time, within a transaction."""
        return connection.cursor(self.sql, *self._arguments(values), prefetch=at_a_time)

    async def over(self, connection: Connection, items: Sequence[object], **values: object) -> list[Record]:
        """Runs once for all items: each parameter not in `values` is the column of that attribute."""
        columns = {name: column_of(items, name) for name in self._names if name not in values}
        return await self.rows(connection, **values, **columns)

    def _arguments(self, values: dict[str, Any]) -> list[object]:
        return [_literal(values[name]) if name in self._numbers else values[name] for name in self._names]


def column_of(items: Sequence[object], attribute: str) -> list[object]:
    """For SQL that unnests several columns side by side, where an empty one stands for all nulls."""
    column = list(map(attrgetter(attribute), items))
    return [] if column[0] is None and column.count(None) == len(column) else column


def _literal(numbers: Sequence[int | None]) -> str:
    return "{" + msgspec.json.encode(numbers).decode()[1:-1] + "}"


class Statements:
    """The statements in the `.sql` file named like a module, as attributes."""

    def __init__(self, module_file: str, **parts: str) -> None:
        text = Path(module_file).with_suffix(".sql").read_text(encoding="utf-8")
        _, *pieces = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
        for name, source in zip(pieces[::2], pieces[1::2], strict=True):
            setattr(self, name, Statement(source).filled(**parts))

    def __getattr__(self, name: str) -> Statement:
        raise AttributeError(f"no statement is named {name}")
