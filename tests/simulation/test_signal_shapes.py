"""The database judges a signal's value by the JSON Schema of the annotation that its flow waits with."""

from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, Literal

import pydantic

from jobyard.conversion import Conversion
from jobyard.flows.values import encode_signal
from jobyard.messages.codec import encode


class Size(Enum):
    SMALL = "small"


class Approval(pydantic.BaseModel):
    by: str = pydantic.Field(alias="approvedBy")
    amount: Decimal
    on: date | None = None


@dataclass
class Tree:
    value: int
    branches: list["Tree"] = field(default_factory=list)


# An annotation, values that fit it, and values that do not.
CASES = [
    (Any, [None, 1, {"a": [1]}], []),
    (None, [None], [0]),
    (bool, [False], [0, None]),
    (int, [-3, 10**15], [1.5, "1", True]),
    (float, [1, 1.5], ["x"]),
    (Decimal, [Decimal("1.50"), 2], [[]]),
    (int | None, [1, None], ["x"]),
    (int | str, [1, "x"], [None]),
    (Literal["yes", "no"], ["no"], ["maybe"]),
    (Size, [Size.SMALL], ["large"]),
    (list[int | None], [[], [1, None]], [[1, "x"], {}]),
    (tuple[int, str], [(1, "x")], [("x", 1)]),
    (dict[str, int | None], [{}, {"a": None}], [{"a": "x"}, []]),
    (dict[int, str], [{"1": "x"}], [{"1": 1}]),
    (Tree, [Tree(1, [Tree(2)]), {"value": 1}], [{}, {"value": 1, "branches": [{"value": "x"}]}]),
    (Tree | None, [Tree(1), None], [1]),
    (
        Approval,
        [Approval(approvedBy="finance", amount=1, on=date(2030, 1, 31)), {"approvedBy": "x", "amount": 1.5}],
        [{"approvedBy": "x"}, {"approvedBy": "x", "amount": 1, "on": []}],
    ),
]


async def test_only_a_value_of_another_shape_is_refused(world):
    for annotation, fitting, others in CASES:
        schema = encode(Conversion.of(annotation, "value", {}).schema()).decode()
        for values, fits in ((fitting, True), (others, False)):
            for value in values:
                query = "SELECT jobyard.has_shape($1::text::jsonb, $2::text::jsonb, $2::text::jsonb)"
                assert await world.sql(query, encode_signal(value, {}).decode(), schema) is fits, (
                    schema,
                    value,
                )
