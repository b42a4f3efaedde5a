"""An app with a job type for each kind of value, which checks what it gets and returns it."""

import enum
import ipaddress
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgspec
import pydantic
from hypothesis import strategies as st

from jobyard import App

T = TypeVar("T")
UserId = NewType("UserId", int)
Tree = dict[str, "Tree"] | list["Tree"] | Decimal | None
BERLIN = ZoneInfo("Europe/Berlin")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Money:
    def __init__(self, cents, currency):
        self.cents, self.currency = cents, currency

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __repr__(self):
        return f"Money({self.cents}, {self.currency!r})"

    def spelled(self) -> tuple[int, str]:
        return self.cents, self.currency


@dataclass(frozen=True)
class Box(Generic[T]):
    content: T
    next: "Box[T] | None" = None
    tags: list[str] = field(default_factory=list)


class Paid(msgspec.Struct, tag=True, rename="camel"):
    paid_at: datetime


class Refunded(msgspec.Struct, tag=True, rename="camel"):
    paid_at: datetime
    note: str | msgspec.UnsetType = msgspec.UNSET


class Point(NamedTuple):
    x: float
    on: date = date.min


class Row(TypedDict):
    id: UUID
    scan: NotRequired[bytes]


@attrs.frozen
class Badge:
    _colour: Colour


class Line(pydantic.BaseModel):
    kind: Literal["line"] = "line"
    unit_price: Decimal = pydantic.Field(alias="unitPrice", ge=0)
    due: list[datetime] = []


class Gift(pydantic.BaseModel, strict=True):
    kind: Literal["gift"] = "gift"
    id: UUID


@pydantic.dataclasses.dataclass
class Visit:
    at: datetime


TEXT = st.text(st.characters(codec="utf-8") | st.sampled_from('\0"\\'), max_size=8)
INTEGERS = st.integers() | st.integers(-(10**40), 10**40)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
DECIMALS = st.decimals(allow_nan=False, allow_infinity=False)
OFFSETS = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
ZONES = st.sampled_from([None, UTC, BERLIN, ZoneInfo("America/Argentina/Buenos_Aires")]) | OFFSETS
# The second has an hour that Berlin's clocks skip, and the third one that they repeat.
TIMES = st.one_of(
    st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=ZONES),  # noqa: DTZ001
    st.just(datetime(2030, 3, 31, 2, 30, tzinfo=BERLIN)),
    st.builds(datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN).replace, fold=st.integers(0, 1)),
)
PLAIN = st.recursive(
    st.none() | st.booleans() | INTEGERS | FLOATS | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=5,
)
LINES = st.builds(Line, unitPrice=st.decimals(0, 10**9, places=2), due=st.lists(TIMES, max_size=2))


def few(values):
    return st.lists(values, max_size=3)


KINDS = {
    "any": (Any, PLAIN),
    "objects": (dict[str, object], st.dictionaries(TEXT, PLAIN, max_size=2)),
    "plain": (
        tuple[str, UserId, float, bool, None],
        st.tuples(TEXT, INTEGERS, FLOATS, st.booleans(), st.none()),
    ),
    "numbers": (list[Decimal | float | int], few(DECIMALS | FLOATS | INTEGERS)),
    "bytes": (tuple[bytes, bytearray], st.tuples(st.binary(), st.binary().map(bytearray))),
    "moment": (datetime, TIMES),
    "times": (
        Sequence[date | datetime | time | timedelta | UUID | None],
        few(
            st.dates()
            | TIMES
            | st.times(timezones=st.none() | OFFSETS)
            | st.timedeltas()
            | st.uuids()
            | st.none()
        ),
    ),
    "choices": (Iterable[Colour | Literal["auto", 0]], few(st.sampled_from([*Colour, "auto", 0]))),
    "members": (list[Literal[Colour.RED, 1]], few(st.sampled_from([Colour.RED, 1]))),
    "texts": (
        tuple[Path, ZoneInfo, ipaddress.IPv4Address | ipaddress.IPv6Address],
        st.tuples(TEXT.map(Path), st.just(BERLIN), st.ip_addresses()),
    ),
    "sets": (frozenset[tuple[int, ...]], st.frozensets(few(INTEGERS).map(tuple), max_size=1)),
    "keys": (
        Mapping[int, dict[date | Colour, deque[bool]]],
        st.dictionaries(
            INTEGERS,
            st.dictionaries(st.dates() | st.from_type(Colour), few(st.booleans()).map(deque), max_size=2),
            max_size=2,
        ),
    ),
    "counts": (Counter[str], few(TEXT).map(Counter)),
    "tree": (
        Tree,
        st.recursive(DECIMALS | st.none(), lambda t: few(t) | st.dictionaries(TEXT, t), max_leaves=4),
    ),
    "dataclass": (Box[datetime], st.builds(Box, TIMES, st.none() | st.builds(Box, TIMES), few(TEXT))),
    "structs": (Paid | Refunded, st.builds(Paid, TIMES) | st.builds(Refunded, TIMES)),
    "records": (
        tuple[Point, Row, Badge],
        st.tuples(
            st.builds(Point, FLOATS, st.dates()), st.from_type(Row), st.builds(Badge, st.from_type(Colour))
        ),
    ),
    "codec": (list[Money], few(st.builds(Money, INTEGERS, TEXT))),
    "models": (
        list[Annotated[Line | Gift, pydantic.Field(discriminator="kind")]],
        few(LINES | st.builds(Gift, id=st.uuids())),
    ),
    "validated": (Box[Visit], st.builds(Box, st.builds(Visit, TIMES))),
}

app = App("kinds", codecs={Money: (Money.spelled, lambda pair: Money(*pair))})


def portrait(value):
    """Equal only for values of the same types, digits and zones."""
    if isinstance(value, datetime | time):
        return f"{value.isoformat()} {getattr(value.tzinfo, 'key', '')}"
    if isinstance(value, pydantic.BaseModel):
        return portrait([type(value).__name__, dict(value), sorted(value.model_fields_set - {"kind"})])
    if isinstance(value, Box | Visit | msgspec.Struct):
        names = getattr(value, "__struct_fields__", None) or vars(value)
        return portrait([type(value).__name__, *(getattr(value, name) for name in names)])
    if isinstance(value, list | tuple | dict):
        parts = sorted(map(portrait, value.items())) if isinstance(value, dict) else map(portrait, value)
        return f"{type(value).__name__}({', '.join(parts)})"
    return ascii(value)


def echo_of(kind):
    async def echo(ctx, value: kind, expected: str) -> kind:
        assert portrait(value) == expected
        return value

    return echo


for name, (kind, _) in KINDS.items():
    app.job(name=name, attempts=1)(echo_of(kind))
