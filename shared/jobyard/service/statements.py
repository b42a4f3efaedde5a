"""Named SQL statements, kept in `.sql` files beside the code that uses them.

A statement follows a line `-- name: its_name`, and its parameters are written `$like_this`.
"""

import re
from collections.abc import AsyncIterable, Sequence
from functools import lru_cache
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
        self.names = list(dict.fromkeys(_PARAMETER.findall(source)))
        self._numbers = set(_NUMBERS.findall(source))
        self.sql = self.numbered_from(0)

    def numbered_from(self, offset: int) -> str:
        def placeholder(match: re.Match[str]) -> str:
            return f"${offset + self.names.index(match[1]) + 1}" + (
                "::text" if match[1] in self._numbers else ""
            )

        return _PARAMETER.sub(placeholder, self._source)

    def filled(self, **parts: str) -> "Statement":
        """A copy with each `{part}` replaced. Parts are SQL from the source code, never from a user."""
        return Statement(re.sub(r"\{(\w+)\}", lambda match: parts.get(match[1], match[0]), self._source))

    async def rows(self, connection: Connection, **values: object) -> list[Record]:
        return await connection.fetch(self.sql, *self.arguments(values))

    async def row(self, connection: Connection, **values: object) -> Record | None:
        return await connection.fetchrow(self.sql, *self.arguments(values))

    async def value(self, connection: Connection, **values: object) -> Any:
        return await connection.fetchval(self.sql, *self.arguments(values))

    def stream(self, connection: Connection, at_a_time: int, **values: object) -> AsyncIterable[Record]:
        """Reads a few rows at a time, within a transaction."""
        return connection.cursor(self.sql, *self.arguments(values), prefetch=at_a_time)

    async def over(self, connection: Connection, items: Sequence[object], **values: object) -> list[Record]:
        """Runs once for all items: each parameter not in `values` is the column of that attribute."""
        return await connection.fetch(self.sql, *self.arguments(values, items))

    def arguments(self, values: dict[str, Any], items: Sequence[object] = ()) -> list[object]:
        if items:
            values = {name: values[name] if name in values else column_of(items, name) for name in self.names}
        return [array_literal(values[name]) if name in self._numbers else values[name] for name in self.names]


class Writes:
    """Statements that go to PostgreSQL as one, which saves a round trip for each.

    None sees what another writes. Those with RETURNING run first, in their order. They have the same columns,
    and only the rows in which none is null come back.
    """

    def __init__(self) -> None:
        self._statements: list[Statement] = []
        self._arguments: list[object] = []

    def add(self, statement: Statement, items: Sequence[object] = (), /, **values: object) -> None:
        """`items` are as in `Statement.over`."""
        self._statements.append(statement)
        self._arguments += statement.arguments(values, items)

    async def run(self, connection: Connection) -> list[Record]:
        return (
            await connection.fetch(_joined(*self._statements), *self._arguments) if self._statements else []
        )


@lru_cache(maxsize=1000)
def _joined(*statements: Statement) -> str:
    parts, offset = [], 0
    for number, statement in enumerate(statements):
        parts.append(f"part_{number} AS (\n{statement.numbered_from(offset)}\n)")
        offset += len(statement.names)
    results = [f"TABLE part_{number}" for number, each in enumerate(statements) if "RETURNING" in each.sql]
    rows = (
        f"SELECT * FROM ({' UNION ALL '.join(results)}) result WHERE result IS NOT NULL"
        if results
        else "SELECT LIMIT 0"
    )
    return f"WITH {', '.join(parts)} {rows}"


def column_of(items: Sequence[object], attribute: str) -> list[object]:
    """For SQL that unnests several columns side by side, where an empty one stands for all nulls."""
    column = list(map(attrgetter(attribute), items))
    return [] if column[0] is None and column.count(None) == len(column) else column


def array_literal(numbers: Sequence[int | None]) -> str:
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
