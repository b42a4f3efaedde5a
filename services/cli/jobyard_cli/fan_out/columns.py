"""Matches a file's columns, or its objects' members, with the handler's parameters."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jobyard.errors import Invalid
from jobyard.names import quoted, unknown
from jobyard_cli.fan_out.parameters import Parameter, Parameters


class Column(NamedTuple):
    """With no parameter, it is only the key, or it is ignored."""

    title: str
    parameter: Parameter | None
    is_key: bool


class Columns:
    def __init__(self, parameters: Parameters, key_field: str | None, ignored: Sequence[str]) -> None:
        self.parameters, self.key_field = parameters, key_field
        self._key = None if key_field is None else _folded(key_field)
        self._ignored = set(map(_folded, ignored))
        folds = [_folded(name) for name in parameters.by_name]
        self._by_fold = {
            fold: each
            for fold, each in zip(folds, parameters.by_name.values(), strict=True)
            if folds.count(fold) == 1
        }

    def knows(self, title: str) -> bool:
        fold = _folded(title)
        named = title in self.parameters.by_name or fold in self._by_fold
        return bool(fold) and (named or fold == self._key or fold in self._ignored)

    def ignores(self, title: str) -> bool:
        return _folded(title) in self._ignored

    def match(self, titles: Sequence[str], noun: str) -> list[Column]:
        """Refuses titles that could not make a job. `noun` is what the format calls a column."""
        columns = [self._column(title, noun) for title in titles]
        taken: dict[str | None, str] = {}
        for title, parameter, is_key in columns:
            if parameter or is_key:
                name = parameter.name if parameter else None
                if name in taken:
                    raise Invalid(f"the {noun}s {quoted(taken[name])} and {quoted(title)} are the same one")
                taken[name] = title
        if missing := sorted(self.parameters.required - taken.keys()):
            raise Invalid(f"there is no {noun} for the parameter {quoted(missing[0])}, which has no default")
        if self.key_field is not None and not any(column.is_key for column in columns):
            raise Invalid(f"the key field: {unknown(noun, self.key_field, titles)}")
        return columns

    def _column(self, title: str, noun: str) -> Column:
        fold, known = _folded(title), self.parameters.by_name
        is_key = fold == self._key
        if fold in self._ignored:
            return Column(title, None, is_key)
        parameter = known.get(title) or self._by_fold.get(fold)
        if not parameter and self.parameters.takes_any_name:
            parameter = Parameter(title, {}, {})
        if not (parameter or is_key):
            advice = f"Rename the {noun}, or leave it out with --ignore {quoted(title)}"
            raise Invalid(f"{noun} {quoted(title)}: {unknown('parameter', title, known, advice)}")
        return Column(title, parameter, is_key)


def _folded(title: str) -> str:
    """The same for order_id, Order ID and orderId."""
    return re.sub(r"[\s_-]+", "", title).casefold()
