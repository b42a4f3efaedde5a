"""Numbers as spreadsheets write them."""

import re
from decimal import Decimal

from jobyard.errors import Invalid

_SPACERS = r" \u00a0\u202f\u2009'\u2019"
_ADVICE = "say which sign comes before decimals, with --decimal-mark . or --decimal-mark ,"


def _spelling(mark: str, other: str) -> re.Pattern[str]:
    # Groups of two before the last are the Indian way.
    grouped = rf"[1-9]\d{{0,2}}(?P<spacer>[{other}{_SPACERS}])(?:\d{{3}}(?P=spacer))*\d{{3}}"
    whole = rf"\d*|{grouped}|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return re.compile(
        rf"(?P<whole>{whole})(?:[{mark}](?P<part>\d*))?(?P<power>[eE][+-]?\d{{1,3}})?", re.ASCII
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class Numbers:
    """Reads one file's numbers. `mark` is the decimal mark, if the user has named it."""

    def __init__(self, mark: str | None = None) -> None:
        self._mark = mark
        self.points_are_usual = True
        """False in a file whose delimiter suggests a country that writes 1.234 for a thousand and more."""
        self._comma_seen: str | None = None
        self._point_assumed: str | None = None

    def whole(self, text: str) -> int:
        if len(text) < 100 and text.isascii() and text.isdigit():
            return int(text)
        number = self._read(text, may_assume=False)
        if "e" in text.lower():
            raise Invalid("may have lost digits: save the column as text, or with all of its digits")
        if number != number.to_integral_value():
            raise Invalid("is not a whole number")
        return int(number)

    def decimal(self, text: str) -> Decimal:
        return self._read(text, may_assume=self.points_are_usual and not self._comma_seen)

    def _read(self, text: str, may_assume: bool) -> Decimal:
        readings = {
            mark: number for mark in self._mark or ".," if (number := _reading(text, mark)) is not None
        }
        if not readings:
            given = f" with the decimal mark {self._mark}" if self._mark else ", like 1234 or -1234.5"
            raise Invalid(f"is not a number{given}")
        if len(set(readings.values())) > 1:
            if not (may_assume and "." in text):
                raise Invalid(f"is ambiguous, {readings['.']} or {readings[',']}: {_ADVICE}")
            self._point_assumed = text
        elif "." not in readings and not self._mark:
            self._comma_seen = text
            if earlier := self._point_assumed:
                raise Invalid(f'has a decimal comma, which makes "{earlier}" above ambiguous: {_ADVICE}')
        return next(iter(readings.values()))


def _reading(text: str, mark: str) -> Decimal | None:
    sign, digits = "", text.removeprefix("+")
    if text.startswith(("-", "\u2212")):
        sign, digits = "-", text[1:]
    elif text.endswith("-"):
        sign, digits = "-", text[:-1]
    elif text.startswith("(") and text.endswith(")"):
        sign, digits = "-", text[1:-1]
    found = _SPELLINGS[mark].fullmatch(digits) if len(digits) < 4000 else None
    if not (found and (found["whole"] or found["part"])):
        return None
    whole = re.sub(r"\D", "", found["whole"]) if found["whole"] else "0"
    return Decimal(f"{sign}{whole}.{found['part'] or ''}{found['power'] or ''}")
