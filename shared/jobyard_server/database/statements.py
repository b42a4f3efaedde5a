"""Named SQL statements, kept in `.sql` files beside the code that uses them.

A statement follows a line `-- name: its_name`, and its parameters are written `$like_this`.
In one that is given items, `ITEMS(id bigint, type text)` is a table of them.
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
_ITEMS = re.compile(r"\bITEMS\((.*?)\)", re.DOTALL)
# Arrays of whole numbers go as text, which is ten times as fast as asyncpg's encoding of each element.
_NUMBERS = re.compile(r"\$([a-z_]+)::(?:bigint|integer|smallint)\[\]")
# But not those that rows are compared with: PostgreSQL would parse the text again for each row that it scans.
_COMPARED = re.compile(r"\b(?:ANY|ALL) \(\$([a-z_]+)")
_GIVES_ROWS = re.compile(r"\A(--.*\n)*SELECT|\nRETURNING ")


class Statement:
    def __init__(self, source: str) -> None:
        self.source, self._expanded = source, _ITEMS.sub(_table_of, source)
        self.columns = [each.split()[0] for items in _ITEMS.findall(source) for each in items.split(",")]
        self._numbers = set(_NUMBERS.findall(self._expanded)) - set(_COMPARED.findall(source))
        self.names = list(dict.fromkeys(_PARAMETER.findall(self._expanded)))
        self.sql = self.numbered_from(0)

    def numbered_from(self, offset: int) -> str:
        def placeholder(match: re.Match[str]) -> str:
            return f"${offset + self.names.index(match[1]) + 1}" + (
                "::text" if match[1] in self._numbers else ""
            )

        return _PARAMETER.sub(placeholder, self._expanded)

    def filled(self, **parts: str) -> "Statement":
        """A copy with each `{part}` replaced. Parts are SQL from the source code, never from a user."""
        return Statement(re.sub(r"\{(\w+)\}", lambda match: parts.get(match[1], match[0]), self.source))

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
        return await connection.fetch(self.sql, *self.arguments(values, items))

    def arguments(self, values: dict[str, Any], items: Sequence[Any] = ()) -> list[object]:
        """A column of ITEMS is that attribute of the items, unless `values` has it.

        Items that are plain tuples give the columns in their order.
        """
        values = dict(values)
        if items and type(items[0]) is tuple:
            values.update(zip(self.columns, zip(*items, strict=True), strict=True))
        for number, name in enumerate(self.columns):
            column = values[name] if name in values else list(map(attrgetter(name), items))
            is_uniform = number > 0 and _is_uniform(column)
            values[name], values[f"{name}_of_all"] = (None, column[0]) if is_uniform else (column, None)
        for name in self._numbers:
            values[name] = None if values[name] is None else array_literal(values[name])
        return [values[name] for name in self.names]


def _is_uniform(column: list[object]) -> bool:
    """Encoding a column takes half a microsecond an element, and most hold one value throughout."""
    return column[0] == column[-1] and column.count(column[0]) == len(column)


def _table_of(items: re.Match[str]) -> str:
    """The first column gives the number of rows. A column that is left null takes the value for all."""
    first, *others = columns = [column.split() for column in items[1].split(",")]
    filled = [f"coalesce({name}, ${name}_of_all::{type}) AS {name}" for name, type in others]
    unnested = [f"unnest(${name}::{type}[]) AS {name}" for name, type in columns]
    return f"(SELECT {', '.join([first[0], *filled])} FROM (SELECT {', '.join(unnested)}) columns)"


class Writes:
    """Statements that go to PostgreSQL as one, which saves a round trip for each.

    None sees what another writes. Those that give rows run first, in their order, and there must be at least
    one. They have the same columns, and only the rows in which no column is null come back.
    """

    def __init__(self) -> None:
        self._statements: list[Statement] = []
        self._arguments: list[object] = []

    def add(self, statement: Statement, items: Sequence[object] = (), /, **values: object) -> None:
        self._statements.append(statement)
        self._arguments += statement.arguments(values, items)

    def add_any(self, statement: Statement, items: Sequence[object], /, **values: object) -> None:
        """Unless there are no items."""
        if items:
            self.add(statement, items, **values)

    def __len__(self) -> int:
        return len(self._statements)

    async def run(self, connection: Connection) -> list[Record]:
        return await connection.fetch(_joined(*self._statements), *self._arguments)


@lru_cache(maxsize=1000)
def _joined(*statements: Statement) -> str:
    parts, offset = [], 0
    for number, statement in enumerate(statements):
        parts.append(f"part_{number} AS (\n{statement.numbered_from(offset)}\n)")
        offset += len(statement.names)
    results = " UNION ALL ".join(
        f"TABLE part_{number}" for number, each in enumerate(statements) if _GIVES_ROWS.search(each.sql)
    )
    return f"WITH {', '.join(parts)} SELECT * FROM ({results}) result WHERE result IS NOT NULL"


def array_literal(numbers: Sequence[int | None]) -> str:
    return "{" + msgspec.json.encode(numbers).decode()[1:-1] + "}"


class Statements:
    """The statements in the `.sql` file named like a module, as attributes."""

    def __init__(self, module_file: str, **parts: str) -> None:
        text = Path(module_file).with_suffix(".sql").read_text(encoding="utf-8")
        _, *pieces = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
        for name, source in zip(pieces[::2], pieces[1::2], strict=True):
            assert name not in vars(self), f"two statements are named {name}"
            setattr(self, name, Statement(source).filled(**parts))

    def __getattr__(self, name: str) -> Statement:
        raise AttributeError(f"no statement is named {name}")
