"""A value arrives as it was sent, or is refused with the parameter's name."""

import asyncio
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from enum import Flag, IntEnum
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack
from uuid import UUID

import msgspec
import numpy
import pydantic
import pytest
from django.utils.functional import lazystr
from django.utils.safestring import SafeString
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from jobyard import App, Invalid, JobFailed, JobyardError
from jobyard.messages.codec import encode
from jobyard.messages.jobs import NewJob
from jobyard_overview.arguments import check_arguments
from tests.support import kinds
from tests.support.kinds import BERLIN, KINDS, Box, Colour, Line, Money, Paid, Point, Refunded, Row, portrait

NOON = datetime(2030, 3, 30, 12, tzinfo=BERLIN)
ID = UUID(int=7)


def signature_for(kind, **codecs):
    def handler(ctx, value: kind) -> kind: ...

    return App("a", **codecs).job(handler).signature


def check_at_the_api(signature, args):
    check_arguments(NewJob(app="a", type="handler", args=msgspec.Raw(args)), encode(signature.args_schema))


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=25)
@given(st.data())
def test_any_value_is_written_as_its_schema_says_and_read_back_the_same(name, data):
    signature, value = kinds.app.types[name].signature, data.draw(KINDS[name][1])
    args = signature.encode_args((value, ""), {})
    check_at_the_api(signature, args)
    assert portrait(signature.decode_args(args)["value"]) == portrait(value)
    assert portrait(signature.decode_result(signature.encode_result(value))) == portrait(value)


def generated(strategy, most):
    values = []
    settings(max_examples=most)(given(strategy)(lambda value: values.append(value)))()
    return values


async def test_generated_values_of_every_kind_arrive_as_arguments_and_results_by_every_route(
    yard, monkeypatch
):
    yard.push_async_callback(kinds.app.close)
    starting = asyncio.create_task(yard.executor(target="tests.support.kinds:app"))
    await asyncio.sleep(0)
    cases = [(kinds.app.types[name], value) for name in KINDS for value in generated(KINDS[name][1], 4)]
    await starting
    conn = await yard.connect()

    async def by_client():
        return await asyncio.gather(*(job_type.enqueue(value, portrait(value)) for job_type, value in cases))

    async def in_transaction():
        async with conn.transaction():
            return [await each.options(conn=conn).enqueue(value, portrait(value)) for each, value in cases]

    async def by_sql():
        batch = b"[%b]" % b",".join(each.prepare(value, portrait(value)).json for each, value in cases)
        ids = await conn.fetchval("SELECT jobyard.enqueue_many($1::text)", batch.decode())
        return [job_type.job(job_id) for (job_type, _), job_id in zip(cases, ids, strict=True)]

    async def by_http():
        await kinds.app.close()
        monkeypatch.delenv("JOBYARD_NATS_URL")
        return await by_client()

    for send in (by_client, in_transaction, by_sql, by_http):
        jobs = await send()
        results = await asyncio.gather(*(job.result(60) for job in jobs))
        read = {job.id: job async for job in kinds.app.jobs()}
        for (_, value), job, result in zip(cases, jobs, results, strict=True):
            arrived = (result, read[job.id].result, read[job.id].args["value"])
            assert list(map(portrait, arrived)) == [portrait(value)] * 3

    # Only the handler's side can run a model's validators, and check what came by SQL.
    wrong = await yard.sql(
        """SELECT jobyard.enqueue('kinds', 'validated', '{"value": {"content": {}}, "expected": ""}')"""
    )
    with pytest.raises(JobFailed, match=r"value.content.at: Field required") as failure:
        await kinds.app.types["validated"].job(wrong).result(30)
    assert failure.value.reason == "arguments"
    schema = (await yard.get("/apps/kinds/types/models"))["args_schema"]
    assert schema["$defs"]["Line"]["required"] == ["unitPrice"]


def test_every_schema_is_valid():
    for job_type in kinds.app.types.values():
        Draft202012Validator.check_schema(job_type.signature.args_schema)


class Compact(msgspec.Struct, array_like=True, tag="c"):
    n: int = 1


class Sparse(msgspec.Struct, omit_defaults=True):
    n: int = 1
    at: datetime | None = None


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (tuple[datetime, ...], (NOON.astimezone(UTC), datetime.fromisoformat("2030-01-01T00:00:00.5-03:30"))),
        (tuple[date, time, timedelta], (date.max, time(1, 2, 3, 4, UTC), timedelta(-1, 2, 3))),
        (dict[int, tuple[UUID, bytes, Colour, Decimal]], {-1: (ID, b"\xff", Colour.RED, Decimal("1E+3"))}),
        (list[Paid | Refunded], [Paid(NOON.astimezone(UTC)), Refunded(NOON.astimezone(UTC))]),
        (tuple[Compact, Sparse, Point, Row], (Compact(), Sparse(), Point(0.5), {"id": ID})),
        (Box[set[int]], Box({1})),
    ],
)
def test_the_types_of_the_first_release_keep_their_json(kind, value):
    """Which wrote and read them with msgspec alone."""
    signature = signature_for(kind)
    assert signature.encode_args((value,), {}) == msgspec.json.encode({"value": value})
    assert signature.decode_result(msgspec.json.encode(value)) == value


@pytest.mark.parametrize(
    ("kind", "sent", "arrives"),
    [
        (str, SafeString("<b>"), "<b>"),
        (str, lazystr("later"), "later"),
        (float, numpy.mean([1, 2]), 1.5),
        (float, 2**60, float(2**60)),
        (int | None, numpy.int64(2**62), 2**62),
        (Any, {SafeString("a"): (numpy.float32(0.5), numpy.True_, numpy.str_("b"))}, {"a": [0.5, True, "b"]}),
        (list[list[float]], numpy.eye(1), [[1.0]]),
        (Iterable[int], (n for n in range(2)), [0, 1]),
        (list[str] | str, {"a": 1}.keys(), ["a"]),
        (Path, "a/b", Path("a/b")),
        (Decimal, 3, Decimal(3)),
        (Box[Colour], {"content": "red"}, Box(Colour.RED)),
        (Line, {"unitPrice": Decimal(1)}, Line(unitPrice=1)),
        (pydantic.PositiveInt, numpy.int8(1), 1),
        (pydantic.HttpUrl, "https://example.com", pydantic.HttpUrl("https://example.com/")),
        (pydantic.JsonValue, {"a": [1]}, {"a": [1]}),
        (pydantic.AwareDatetime, NOON, NOON),
    ],
)
def test_what_stands_for_a_value_arrives_as_that_value(kind, sent, arrives):
    signature = signature_for(kind)
    value = signature.decode_args(signature.encode_args((sent,), {}))["value"]
    assert (value, type(value)) == (arrives, type(arrives))


Rights, Size = Flag("Rights", "read write"), IntEnum("Size", "small")


def model_of(kind):
    return pydantic.create_model("Model", field=kind)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (timedelta, timedelta(days=400)),
        (Rights, Rights.read | Rights.write),
        (dict[Size, int], {Size.small: 1}),
        (Annotated[float, pydantic.Field(multiple_of=0.01)], 19.99),
    ],
)
def test_the_api_takes_what_the_python_client_writes(kind, value):
    for annotation, sent in [(kind, value), (model := model_of(kind), model(field=value))]:
        signature = signature_for(annotation)
        check_at_the_api(signature, args := signature.encode_args((sent,), {}))
        assert signature.decode_args(args)["value"] == sent


def test_a_named_zone_arrives_so_that_a_day_later_is_the_same_hour():
    signature = signature_for(datetime)
    args = signature.encode_args((NOON,), {})
    assert args == b'{"value":"2030-03-30T12:00:00+01:00[Europe/Berlin]"}'
    assert (
        signature.decode_args(args)["value"] + timedelta(days=1)
    ).isoformat() == "2030-03-31T12:00:00+02:00"


class Nameless(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=1)


@dataclass
class Cents:
    amount: int

    def __post_init__(self):
        self.amount *= 100


@dataclass(frozen=True)
class Crate(Box[int]):
    weight: int = 0


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr | None = None
    extra: Any = None


class Staff(Login):
    role: str = "admin"


@pytest.mark.parametrize(
    ("kind", "sent", "message"),
    [
        (dict, {1: 250}, "value: a key of type `int`"),
        (dict[int | str, int], {1: 250}, "value: a key of type `int`"),
        (dict[int, int], {1: 1, "1": 2}, "value: a key of type `str`"),
        (Any, b"hello", "value: JSON has no `bytes`"),
        (object, {"a": [Decimal(1)]}, r'value\["a"\]\[0\]: JSON has no `Decimal`'),
        (list, [{1}], "JSON has no `set`"),
        (Any, Point(1), "JSON has no `Point`"),
        (Any, numpy.datetime64(1, "ns"), "JSON has no `datetime64`"),
        (set, {(1, 2)}, "value: .*unhashable"),
        (str, ID, "value: Expected `str`, got `UUID`"),
        (str, "\ud800", "lone surrogate"),
        (bytes, "abcd", "value: bytes must be sent as bytes"),
        (int, True, "value: Expected `int`, got `bool`"),
        pytest.param(int, 10**5000, "value: .*4300 digits", id="huge"),
        (float, 2**53 + 1, "value: a float cannot hold all the digits"),
        (float, Decimal("0.1"), "value: Expected `float`, got `Decimal`"),
        (Box[float], Box(numpy.nan), "value.content: JSON cannot carry NaN"),
        (date, NOON, "value: this datetime holds more than a date can"),
        (datetime, NOON.replace(tzinfo=Nameless()), "value: its time zone has no IANA name"),
        (time, time(9, tzinfo=BERLIN), "value: a time of day cannot carry a named zone"),
        (list[str], "abc", "value: Expected `list`, got `str`"),
        (Iterator[int], count(), "value: it has more items than fit"),
        (Annotated[list[int], msgspec.Meta(max_length=1)], [1, 2], "value: Expected `array` of length <= 1"),
        (int | str, [], "value: Expected `int . str`, got `list`"),
        (list[Decimal] | list[str], ["1"], "value: this `list` would arrive as another member"),
        (Box[int], Crate(1), "value: Expected `Box`, got `Crate`"),
        (Cents, Cents(1), "value.amount: making a Cents changes this field again"),
        (Line, {"unitPrice": -1}, "value.unitPrice: Input should be greater than or equal to 0"),
        (Line, {"unitPrice": 1, "deu": []}, 'value: unknown field "deu": the nearest is "due"'),
        (Line, Line.model_construct(unit_price=Decimal(-1)), "value.unitPrice: Input should be greater"),
        (Login, Login(password="x"), "value.password: this `SecretStr` would arrive as another value"),
        (Login, Login(extra={1: 2}), "value.extra: this `dict` would arrive as another value"),
        (Login, Staff(), "value: this `Staff` would arrive as another value"),
        (model_of(dict[datetime, int]), {"field": {NOON: 1}}, "value.field: this `datetime` would arrive as"),
        (pydantic.PositiveFloat, Decimal("0.12345678901234567890"), "value: a float cannot hold all"),
        (Literal[Colour.RED], Colour.BLUE, "value: .*blue"),
    ],
    ids=lambda value: "" if isinstance(value, int) else ascii(value).partition(" at 0x")[0][:25],
)
def test_a_value_that_would_change_is_refused_as_an_argument_and_as_a_result(kind, sent, message):
    signature = signature_for(kind)
    with pytest.raises(Invalid, match=f"^the arguments of handler: .*{message}"):
        signature.encode_args((sent,), {})
    with pytest.raises(JobyardError, match="the result"):
        signature.decode_result(signature.encode_result(sent))


@pytest.mark.parametrize(
    ("kind", "json"),
    [
        (float, str(2**53 + 1)),
        (datetime, '"2030-01-01T00:00:00+01:00[Europe/Berlni]"'),
        (datetime, '"2030-01-01T00:00:00[Europe/Berlin]"'),
        (dict[int, int], '{"one": 1}'),
        (Box[int], '{"content": 1, "tagz": []}'),
        (Paid | Refunded, '{"paidAt": "2030-01-01T00:00:00Z"}'),
        (Line, '{"unitPrice": 1, "deu": []}'),
        (pydantic.PositiveFloat, str(2**53 + 1)),
        (pydantic.confloat(multiple_of=0.01), "19.995"),
    ],
)
def test_json_that_would_change_is_refused_by_the_api_and_by_the_executor(kind, json):
    signature, args = signature_for(kind), f'{{"value": {json}}}'.encode()
    for check in (signature.decode_args, lambda args: check_at_the_api(signature, args)):
        with pytest.raises(Invalid, match="of handler: value"):
            check(args)


def test_a_number_reaches_a_decimal_with_all_its_digits():
    assert str(signature_for(Decimal).decode_args(b'{"value": 0.12345678901234567890}')["value"]).endswith(
        "7890"
    )


def test_a_number_that_pydantic_would_round_for_a_decimal_is_refused():
    read = signature_for(Line).decode_args
    assert read(b'{"value": {"unitPrice": 19.90}}')["value"].unit_price == Decimal("19.9")
    with pytest.raises(Invalid, match=r"value.unitPrice: pydantic would round this number: send it as text"):
        read(b'{"value": {"unitPrice": 12345678901234567.89}}')


def test_a_result_is_kept_under_a_wrong_annotation_and_read_by_an_older_release():
    assert signature_for(int).encode_result("seven") == b'"seven"'
    with pytest.raises(JobyardError, match="does not fit its return annotation: the result: Expected `int`"):
        signature_for(int).decode_result(b'"seven"')
    assert signature_for(Box[Line]).decode_result(
        b'{"content": {"unitPrice": 1, "new": 1}, "new": 1}'
    ) == Box(Line(unitPrice=1))


def test_a_models_unset_fields_stay_unset_as_arguments_and_show_in_results():
    signature = signature_for(Staff)
    assert signature.encode_args((Staff(extra=None),), {}) == b'{"value":{"extra":null}}'
    assert signature.encode_result(Staff()) == b'{"password":null,"extra":null,"role":"admin"}'


def test_other_keywords_are_converted_by_their_annotation():
    def prices(ctx, **each: Decimal): ...
    def row(ctx, **fields: Unpack[Row]): ...

    for handler, sent in [(prices, {"tea": Decimal("1.50")}), (row, {"id": ID})]:
        signature = App("a").job(handler).signature
        assert signature.decode_args(signature.encode_args((), sent)) == sent
        for name in (*sent, "ctx"):
            with pytest.raises(Invalid, match=name):
                signature.encode_args((), sent | {name: "much" if name in sent else 1})


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (subprocess.Popen, r'parameter value: JSON cannot carry a `Popen`.*codecs=.*supplied=\["value"\]'),
        (Callable[[], int], "parameter value: JSON cannot carry"),
        (Box[type[int]], "parameter value: JSON cannot carry"),
        ([int], "parameter value: .* is not a type"),
        (str | Path, "parameter value: `str` and `Path` look the same in JSON: keep one"),
        (list[int] | tuple[int, ...], "parameter value: `list` and `tuple` look the same"),
        (Line | dict, "parameter value: `Line` and `dict` look the same"),
        (dict[tuple[int, int], str], "parameter value: JSON's keys are text"),
        ("Missing", "parameter value: its annotation cannot be resolved .*Missing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_annotation_that_cannot_be_carried_is_refused_with_its_parameter_and_a_remedy(kind, message):
    with pytest.raises(Invalid, match=f"^handler: {message}"):
        signature_for(kind).check()


def test_a_result_that_cannot_be_carried_is_refused_before_any_job_runs():
    app = App("a")

    @app.job
    def connect(ctx) -> subprocess.Popen: ...

    with pytest.raises(Invalid, match="connect: its result: JSON cannot carry a `Popen`"):
        app.declaration()


def test_a_codec_gives_the_schema_of_what_it_writes_and_must_give_back_its_value():
    items = kinds.app.types["codec"].signature.args_schema["$defs"]["Arguments"]["properties"]["value"][
        "items"
    ]
    assert items["prefixItems"] == [{"type": "integer"}, {"type": "string"}]
    lossy = signature_for(
        Money, codecs={Money: (lambda money: money.cents, lambda cents: Money(+cents, "EUR"))}
    )
    assert lossy.encode_args((Money(1, "EUR"),), {}) == b'{"value":1}'
    with pytest.raises(Invalid, match="value: the codec of Money gives back another value"):
        lossy.encode_args((Money(1, "USD"),), {})
    with pytest.raises(Invalid, match="value: TypeError"):
        lossy.decode_args(b'{"value": "x"}')
    with pytest.raises(Invalid, match="a type and two functions"):
        App("a", codecs={Money: str})


LATE_NAMES = """
{header}
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING
from jobyard import App
if TYPE_CHECKING:
    import not_installed
    import datetime as dt
    from decimal import Decimal, no_such_name
    from jobyard import Context
    Amounts = dict[dt.date, Decimal]
app = App("a")
@app.job
def book(job: Context, entry: list[int] | Entry, amounts: Amounts) -> Entry: ...
@dataclass
class Entry:
    amount: Decimal
app.declaration()
print(book.signature.decode_args(b'{{"entry": {{"amount": 1}}, "amounts": {{"2030-01-31": "2"}}}}'))
assert "pydantic" not in sys.modules
"""


@pytest.mark.parametrize(
    "header", ["from __future__ import annotations", *[""] * (sys.version_info >= (3, 14))]
)
def test_annotations_may_name_what_is_defined_later_or_only_for_type_checkers(tmp_path, header):
    (tmp_path / "late.py").write_text(LATE_NAMES.format(header=header))
    assert subprocess.check_output([sys.executable, tmp_path / "late.py"], text=True) == (
        "{'entry': Entry(amount=Decimal('1')), 'amounts': {datetime.date(2030, 1, 31): Decimal('2')}}\n"
    )
