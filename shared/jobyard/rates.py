"""Rates such as `100/1m`."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from jobyard.durations import Duration
from jobyard.errors import Invalid
from jobyard.names import quoted


class Rate(NamedTuple):
    starts: int
    period: timedelta


@lru_cache(maxsize=1024)
def parse_rate(text: str) -> Rate:
    if parts := re.fullmatch(r" *([0-9]{1,9}) */ *(.+)", text):
        try:
            # "100/minute" and "100/m" are "100/1m".
            period = Duration.parse(f"1{parts[2]}" if parts[2].strip().isalpha() else parts[2])
        except Invalid as error:
            raise Invalid(f"rate: {error}") from None
        if period:
            return Rate(int(parts[1]), period)
    raise Invalid(f'rate: {quoted(text)} is not a number of starts in a period: write it like "100/1m"')
