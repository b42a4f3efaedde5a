"""How templates show times, spans, numbers and JSON."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

import msgspec
from markupsafe import Markup

from jobyard.durations import Duration, in_words
from jobyard.errors import Invalid
from jobyard.messages.codec import encode
from jobyard.messages.field_types import field_types
from jobyard.messages.settings import SystemSettings, TaskSettings
from jobyard.names import as_percent, counted
from jobyard_overview.dashboard.timeline import shares

DASH = Markup('<span class="none dash">\N{EN DASH}</span>')

_TIME_IN_TEXT = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) UTC", re.ASCII)
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE | re.ASCII)
_UNITS = ((1_000_000, "M"), (1_000, "k"))
_RATES = ((3600, "a second"), (60, "a minute"), (1, "an hour"))
_MOST_INDENTED_BYTES = 1_000_000
_DURATIONS = {
    name
    for kind in (SystemSettings, TaskSettings)
    for name, types in field_types(kind).items()
    if types == [msgspec.inspect.CustomType(Duration)]
}


def url(path: str, **query: object) -> str:
    given = urlencode(
        {name: "true" if value is True else value for name, value in query.items() if value is not None}
    )
    return f"{path}?{given}" if given else path


def lane_url(app: str, queue: str | None, tenant: str | None, key: str | None) -> str:
    return url(f"/apps/{app}/queues/{queue}/lane", tenant=tenant, key=key)


def when(time: datetime | None, style: str = "short") -> Markup:
    """In UTC, until the browser writes it in the reader's zone."""
    if time is None:
        return DASH
    text = time.astimezone(UTC).isoformat(timespec="seconds")[:19]
    return Markup(f'<time datetime="{text}Z" data-style="{style}">{text.replace("T", " ")} UTC</time>')


def sentence(text: str) -> Markup:
    """A message of the API's, whose times the browser can rewrite too."""
    marked = r'<time datetime="\1T\2Z" data-style="short">\g<0></time>'
    return Markup(_TIME_IN_TEXT.sub(marked, str(Markup.escape(text))))


def span(seconds: float | None) -> str:
    return DASH if seconds is None else in_words(seconds).replace(" ", "\N{NO-BREAK SPACE}")


def indented(value: msgspec.Raw) -> str:
    """Never parsed, so every digit stays. Deep nesting would make indentation most of the page."""
    text = msgspec.json.format(bytes(value), indent=2)
    return (text if len(text) <= _MOST_INDENTED_BYTES else bytes(value)).decode(errors="replace")


def setting(value: object, name: str = "") -> str:
    """As someone would type it into a form."""
    if name in _DURATIONS and value is not None:
        # A stored setting may be invalid.
        with suppress(Invalid):
            return _exactly(Duration.parse(value))
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else encode(value).decode()


def _exactly(span: timedelta) -> str:
    """Like "30 days" or "1 h 30 min", which `Duration.parse` reads back unchanged."""
    minutes, seconds = divmod(span.seconds, 60)
    parts = {
        "day" if span.days == 1 else "days": span.days,
        "h": minutes // 60,
        "min": minutes % 60,
        "s": seconds + Decimal(span.microseconds) / 1_000_000,
    }
    return " ".join(f"{count} {unit}" for unit, count in parts.items() if count) or "0"


def compact(count: int) -> str:
    return next((f"{count / size:g}{unit}" for size, unit in _UNITS if count >= size), str(count))


def percent(fraction: float | None) -> str:
    return DASH if fraction is None else as_percent(fraction)


def rate(per_hour: float) -> str:
    count, unit = next(
        ((per_hour / size, unit) for size, unit in _RATES if per_hour >= size), (per_hour * 24, "a day")
    )
    return f"{count:,.{int(count < 10)}f} {unit}" if count >= 0.1 or not count else "under 0.1 a day"


FILTERS: dict[str, Callable[..., Any]] = {
    "when": when,
    "sentence": sentence,
    "span": span,
    "indented": indented,
    "as_text": lambda value: bytes(value).decode(errors="replace"),
    "shares": shares,
    "setting": setting,
    "counted": counted,
    "compact": compact,
    "percent": percent,
    "rate": rate,
    "json": lambda value: encode(value).decode(),
    "number": "{:,}".format,
    "or_dash": lambda value: DASH if value in (None, "") else value,
    "upper_first": lambda text: text[:1].upper() + text[1:],
    "is_web_address": lambda text: bool(text and _WEB_ADDRESS.match(text)),
}
