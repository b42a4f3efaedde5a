"""Arguments like those of a real shop: nested records, money, times, any Unicode, and now and then a scan."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import msgspec

_WORDS = (
    *("Müller GmbH", "O'Brien & Sons", "株式会社", "مخبز", "🎉", "e\u0301", "\u2028", "\0"),
    *('"quoted"', "C:\\new\\u0000", "two\r\nlines", "%s $1 {x}", "'); --", "widget", "a dozen bolts"),
)


@dataclass
class Line:
    item: str
    count: int
    price: Decimal
    weight: float


@dataclass
class Order:
    id: UUID
    number: int
    placed_at: datetime
    customer: str
    lines: list[Line]
    notes: dict[str, str | None]
    scan: bytes


@dataclass
class Invoice:
    run: str
    order: Order


def draw_order(rng, *, small=False):
    """As JSON values. Most have about 1 KB, one in 20 about 20 KB, and one in 200 is near the limit."""

    def words(most):
        return " ".join(rng.choices(_WORDS, k=rng.randint(1, most)))

    zone = timezone(timedelta(minutes=rng.choice([0, 60, 345, -480])))
    order = Order(
        UUID(int=rng.getrandbits(128)),
        rng.getrandbits(70),
        datetime.fromtimestamp(rng.uniform(1e9, 2e9), zone),
        words(3),
        [
            Line(words(4), rng.randrange(100), Decimal(rng.randrange(10**20)).scaleb(-2), rng.random())
            for _ in range(1 if small else rng.randint(1, 12))
        ],
        {words(2): rng.choice([None, words(8)])},
        rng.randbytes(0 if small else rng.choices([40, 15_000, 185_000], [189, 10, 1])[0]),
    )
    return json.loads(msgspec.json.encode(order))


def read_order(values):
    return msgspec.convert(values, Order)


def fingerprint(order):
    """It changes with any value or its type, a price's trailing zeros, and a time's offset."""
    fields = vars(order) | {"placed_at": order.placed_at.isoformat()}
    return hashlib.sha256(ascii(fields).encode()).hexdigest()[:16]
