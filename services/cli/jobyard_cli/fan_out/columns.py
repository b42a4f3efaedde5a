"""Matches a file's columns, or its objects' members, with the handler's parameters."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jobyard.errors import Invalid
from jobyard.names import quoted, unknown
from jobyard_cli.fan_out.parameters import Parameter, Parameters

_PUNCTUATION = re.compile(r"[\s_\-\u2010-\u2015()\[\]{}./:?*#'\u2019]+")
_UNIT = re.compile(r"[(\[][^()\[\]]*[)\]]|[^\w\s]")


class Column(NamedTuple):
    """With no parameter, it is only the key, or it is ignored."""

    title: str
    parameter: Parameter | None
    is_key: bool


class Columns:
    def __init__(
        self, parameters: Parameters, key_field: str | None, ignored: Sequence[str], renamings: Sequence[str]
    ) -> None:
        self.parameters, self.key_field = parameters, key_field
        self._key = None if key_field is None else _folded(key_field)
        self._ignored = set(map(_folded, ignored))
        folds = [_folded(name) for name in parameters.by_name]
        self._by_fold = {
            fold: each
            for fold, each in zip(folds, parameters.by_name.values(), strict=True)
            if folds.count(fold) == 1
        }
        self._renamed: dict[str, tuple[str, Parameter]] = {}
        for renaming in renamings:
            self._rename(renaming)

    def _rename(self, renaming: str) -> None:
        title, _, name = (part.strip() for part in renaming.rpartition("="))
        known = self.parameters.by_name
        if not (title and name):
            raise Invalid(f'--column {quoted(renaming)}: write TITLE=PARAMETER, as in "Amount (€)=amount"')
        if name not in known and not self.parameters.takes_any_name:
            raise Invalid(f"--column: {unknown('parameter', name, known)}")
        if _folded(title) in self._renamed or self.ignores(title):
            raise Invalid(f"--column: {quoted(title)} is given twice, here or with --ignore")
        self._renamed[_folded(title)] = title, known.get(name) or self.parameters.extra(name)

    def check_renamed(self, titles: Collection[str], noun: str) -> None:
        """`titles` are all that the file has."""
        for fold in self._renamed.keys() - set(map(_folded, titles)):
            raise Invalid(f"--column: {unknown(noun, self._renamed[fold][0], titles)}")

    def knows(self, title: str) -> bool:
        fold = _folded(title)
        named = title in self.parameters.by_name or fold in self._by_fold or fold in self._renamed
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
            raise Invalid(
                f"there is no {noun} for the parameter {quoted(missing[0])}, which has no default:"
                f' name one with --column "TITLE={missing[0]}"'
            )
        self._check_not_meant(columns, self.parameters.by_name.keys() - taken.keys(), noun)
        if self.key_field is not None and not any(column.is_key for column in columns):
            raise Invalid(f"the key field: {unknown(noun, self.key_field, titles)}")
        return columns

    def _check_not_meant(self, columns: list[Column], left_out: set[str], noun: str) -> None:
        """A title that just misses a parameter would go to `**others`, and that parameter get its default."""
        by_fold = {_folded(name): name for name in left_out}
        for title in (each.title for each in columns if each.parameter and not self.knows(each.title)):
            for fold in difflib.get_close_matches(_folded(_UNIT.sub("", title)), by_fold, 1, cutoff=0.8):
                meant, kept = (quoted(f"{title}={name}") for name in (by_fold[fold], title))
                raise Invalid(
                    f"{noun} {quoted(title)} may be meant for the parameter {quoted(by_fold[fold])}:"
                    f" if so, give --column {meant}, and else --column {kept}"
                )

    def _column(self, title: str, noun: str) -> Column:
        fold, known = _folded(title), self.parameters.by_name
        is_key = fold == self._key
        if fold in self._ignored:
            return Column(title, None, is_key)
        if fold in self._renamed:
            renamed = self._renamed[fold][1]
            return Column(title, renamed, is_key or _folded(renamed.name) == self._key)
        parameter = known.get(title) or self._by_fold.get(fold)
        if not parameter and self.parameters.takes_any_name:
            parameter = self.parameters.extra(title)
        if not (parameter or is_key):
            advice = (
                f"Name its parameter with --column {quoted(f'{title}=PARAMETER')},"
                f" or leave it out with --ignore {quoted(title)}"
            )
            raise Invalid(f"{noun} {quoted(title)}: {unknown('parameter', title, known, advice)}")
        return Column(title, parameter, is_key)


def _folded(title: str) -> str:
    """The same for amount_eur, Amount (EUR) and amountEur. A sign that may be a unit, like % or €, counts."""
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", title)).casefold() or title.strip()
