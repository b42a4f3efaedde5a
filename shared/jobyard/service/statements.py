"""Named SQL statements, kept in `.sql` files beside the code that uses them.

A statement follows a line `-- name: its_name`, and its parameters are written `$like_this`.
"""

import re
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any

from asyncpg import Connection, Record

_PARAMETER = re.compile(r"\$([a-z_]+)")


def numbered(sql: str) -> tuple[str, list[str]]:
    """The SQL with `$1` in place of names, and the names in that order."""
    names = list(dict.fromkeys(_PARAMETER.findall(sql)))
    return _PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", sql), names


class Statement:
    def __init__(self, source: str) -> None:
        self._source = source
        self.sql, self._names = numbered(source)

    def filled(self, **parts: str) -> "Statement":
        """A copy with each `{part}` replaced. Parts are SQL from the source code, never from a user."""
        return Statement(re.sub(r"\{(\w+)\}", lambda match: parts.get(match[1], match[0]), self._source))

    async def rows(self, connection: Connection, **values: object) -> list[Record]:
        return await connection.fetch(self.sql, *self.arguments(values))

    async def row(self, connection: Connection, **values: object) -> Record | None:
        return await connection.fetchrow(self.sql, *self.arguments(values))

    async def value(self, connection: Connection, **values: object) -> Any:
        return await connection.fetchval(self.sql, *self.arguments(values))

    async def over(self, connection: Connection, items: Iterable[object], **values: object) -> list[Record]:
        """Runs once for all items: each parameter not in `values` is the array of that attribute."""
        names = [name for name in self._names if name not in values]
        columns = zip(*map(attrgetter(*names), items), strict=True)
        return await self.rows(connection, **values, **dict(zip(names, columns, strict=True)))

    def arguments(self, values: dict[str, Any]) -> list[object]:
        return [values[name] for name in self._names]


class Statements:
    """The statements in the `.sql` file named like a module, as attributes."""

    def __init__(self, module_file: str, **parts: str) -> None:
        text = Path(module_file).with_suffix(".sql").read_text(encoding="utf-8")
        _, *pieces = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
        for name, source in zip(pieces[::2], pieces[1::2], strict=True):
            setattr(self, name, Statement(source).filled(**parts))

    def __getattr__(self, name: str) -> Statement:
        raise AttributeError(f"no statement is named {name}")
