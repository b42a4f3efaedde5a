import csv
import enum
import io
import json
import re
import tracemalloc
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Meta, Raw

from jobyard.errors import Invalid
from jobyard.messages.codec import encode
from jobyard.messages.jobs import NewJob
from jobyard.signature import Signature
from jobyard_cli.fan_out.reading import Reading, read_rows
from jobyard_cli.fan_out.source import Source, open_source
from jobyard_cli.fan_out.spool import Spool
from jobyard_cli.fan_out.totals import check_for_totals
from jobyard_overview.arguments import check_arguments


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Line:
    price: Decimal


def post(ctx, account: str, order_id: int, amount: Decimal, due: date, paid: bool = False): ...


def taking(kind):
    def handler(ctx, n: int, value: kind): ...

    return handler


def rows(content, handler=post, encoding=None, note=lambda _: None, **reading):
    """Whatever is accepted must also pass the API's check, and reach the handler."""
    signature = Signature("post", handler)
    source = Source(io.BytesIO(content.encode() if isinstance(content, str) else content), "", encoding)
    found = list(read_rows(source, signature.args_schema, Reading(**reading), note))
    for row in found:
        check_arguments(NewJob(app="a", type="post", args=Raw(row.args)), encode(signature.args_schema))
        signature.decode_args(row.args)
    return found


def args(*given, **options):
    return [json.loads(row.args) for row in rows(*given, **options)]


def refusal(*given, **options):
    with pytest.raises(Invalid) as caught:
        rows(*given, **options)
    assert str(caught.value).endswith("Nothing was enqueued.")
    return str(caught.value)


def taken_for_totals(found):
    """The lines that stop the command."""
    spool = Spool(io.BytesIO())
    for row in found:
        spool.add(row)
    try:
        check_for_totals(spool)
    except Invalid as error:
        return [int(line) for line in re.findall(r"line (\d+) looks like", str(error))]
    return []


def one_cell(text, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([["n", "value"], [1, text]])
    return out.getvalue()


HEADER = "account,order_id,amount,due,paid\n"
BODY = "007,1,1234.50,2024-01-31,true\nZoë,2000,-3.25,2024-02-13,\n"
CLEAN = HEADER + BODY
JOBS = [
    {"account": "007", "order_id": 1, "amount": "1234.50", "due": "2024-01-31", "paid": True},
    {"account": "Zoë", "order_id": 2000, "amount": "-3.25", "due": "2024-02-13"},
]
LINES = "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in JOBS)
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "a sep line": "\ufeffsep=:\r\n" + CLEAN.replace(",", ":").replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "empty rows and columns": "\n" + CLEAN.replace("\n", ",,\n \n,,,\n"),
    "an empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "a title": 'Ledger, "May"\nAccount,all of them\n\n' + CLEAN,
    "a header in words": "Account, Order ID,AMOUNT ,Due,paid\n" + BODY,
    "a header with punctuation": "Account #,Order-ID:,Amount*,[Due],Paid?\n" + BODY,
    "dollars": CLEAN.replace("1234.50", '"$1,234.50"').replace("-3.25", "$ (3.25)"),
    "euros": CLEAN.replace(",", ";").replace("1234.50", "1.234,50\u00a0€").replace("-3.25", "-3,25 €"),
    "padded cells": CLEAN.replace(",", ", "),
    "a short row": CLEAN.replace(",\n", "\n"),
    "two files joined": HEADER + BODY.replace("\nZ", f"\n\ufeff{HEADER}Z"),
    "German": HEADER.replace(",", ";") + "007;1;1.234,50;31.01.2024;Yes\nZoë;2 000;3,25-;13.2.2024;\n",
    "American": HEADER + '007,1.0,"1,234.50",1/31/2024,TRUE\nZoë,"2,000.00",(3.25),"Feb 13, 2024",\n',
    "JSON Lines": LINES,
    "JSON Lines from Windows": ("\n" + LINES + "\n").replace("\n", "\r\n").encode("utf-16"),
    "JSON Lines from a table": LINES.replace('order_id": 1', 'Order ID": 1.0').replace("2000", '"2000"'),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_same_jobs_as_a_clean_one(content):
    assert json.dumps(args(content)) == json.dumps(JOBS)


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        (str, " 007", " 007"),
        (str, "", ""),
        (Any, "7", "7"),
        (int, "007", 7),
        (int, str(2**70), 2**70),
        (int | None, "", None),
        (int | None, "NULL", None),
        (str | None, "NULL", "NULL"),
        (int | str, "7", 7),
        (int | str, "007", "007"),
        (float, "1.234", 1.234),
        (float, "1,5E+3", 1500.0),
        (Decimal, "12,34,567.10", "1234567.10"),
        (Decimal, "-US$20.00", "-20.00"),
        (Decimal, " $ -   ", "0"),
        (int | None, "CHF 1'200", 1200),
        (str, "$20.00", "$20.00"),
        (datetime, "2024-01-31T09:30:00+01:00[Europe/Berlin]", "2024-01-31T09:30:00+01:00[Europe/Berlin]"),
        (bool, "No", False),
        (Colour | None, " RED", "red"),
        (Literal[1, 2], "2", 2),
        (date, "2024-01-31 00:00", "2024-01-31"),
        (date, "03/03/2024", "2024-03-03"),
        (datetime, "2024-01-31T09:30:00.5+0100", "2024-01-31T09:30:00.5+01:00"),
        (datetime, "31 January 2024 12:05 AM UTC", "2024-01-31T00:05:00Z"),
        (datetime, "2024/1/31", "2024-01-31T00:00:00"),
        (datetime, "9999-12-31 23:59:59.9999999", "9999-12-31T23:59:59.999999"),
        (time, "9:30 pm", "21:30:00"),
        (timedelta, "PT15M", "PT15M"),
        (UUID, "{" + "A" * 32 + "}", str(UUID("a" * 32))),
        (list[Line], '[\n{"price": "1.50"}]', [{"price": "1.50"}]),
    ],
)
def test_a_cell_becomes_the_type_that_the_handler_declares(kind, cell, value):
    assert repr(args(one_cell(cell), taking(kind))[0]["value"]) == repr(value)


@pytest.mark.parametrize(
    ("kind", "cell", "cause"),
    [
        (int, "seven", "is not a number"),
        (int, "1.5", "is not a whole number"),
        (int, "1.000", "is ambiguous"),
        (int, "1.23E+11", "may have lost digits"),
        (int, "", "is empty"),
        (float, "NaN", "is not a number"),
        (float, "1e999", "is too large"),
        (float, str(2**53 + 1), "does not fit: a float cannot hold"),
        (Decimal, "20 PCS", "is not a number"),
        (Decimal, "2€50", "is not a number"),
        (bool, "maybe", "is not true or false"),
        (Colour, "green", "is not one of blue, red"),
        (date, "31/01/24", "does not say its century"),
        (date, "2024-02-30", "is not a date"),
        (date, "2024-01-31 09:30", "has a time of day"),
        (bytes, "?", "does not fit"),
        (Annotated[int, Meta(ge=1)], "0", "does not fit"),
        (list[int], "1, 2", "is not JSON"),
        (list[int], "[1, true]", "does not fit: value.1"),
    ],
)
def test_a_cell_that_does_not_fit_is_named_with_its_line_and_column(kind, cell, cause):
    assert refusal(one_cell(cell), taking(kind)).startswith(f'line 2, column "value": "{cell}" {cause}')


@pytest.mark.parametrize(
    ("kind", "cell", "delimiter", "option", "readings"),
    [
        (date, "01/02/2024", ",", "date_order", {"dmy": "2024-02-01", "mdy": "2024-01-02"}),
        (float, "1,234", ",", "decimal_mark", {".": 1234, ",": 1.234}),
        (float, "1.234", ";", "decimal_mark", {".": 1.234, ",": 1234}),
    ],
)
def test_an_ambiguous_cell_is_refused_until_an_option_settles_it(kind, cell, delimiter, option, readings):
    content = one_cell(cell, delimiter)
    assert f"--{option.replace('_', '-')}" in refusal(content, taking(kind))
    for choice, value in readings.items():
        assert args(content, taking(kind), **{option: choice})[0]["value"] == value


@pytest.mark.parametrize("body", ['1,1.234\n2,"1,5"', '1,"1,5"\n2,1.234'])
def test_a_decimal_comma_anywhere_makes_a_point_ambiguous(body):
    assert "--decimal-mark" in refusal(f"n,value\n{body}", taking(float))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("amount", "amuont"), 'line 1: column "amuont": unknown parameter "amuont": the nea'),
        (CLEAN.replace("paid", "Due"), 'line 1: the columns "due" and "Due" are the same one'),
        ("account\nx\n", 'line 1: there is no column for the parameter "amount"'),
        (HEADER + "a,1,$1,2024-01-31\nb,2,€1,2024-01-31", 'line 3, column "amount": "€1" is in €, and a'),
        ("", "the file is empty"),
        ("\ufeff\r\n \n", "the file is empty"),
        (",,\n", "there is no header"),
        (BODY, 'line 1: column "007": unknown parameter'),
        (CLEAN + "a,1,1,2024-01-31,no,extra", 'line 4, column 6: "extra" is in a column with no name'),
        (CLEAN + "Exported today", 'line 4, column 1: "Exported today" stands alone'),
        (CLEAN + '"a\nb",1,1,2024-01-31\n"open,1\n\n', "line 6: the quotes do not pair up"),
        (CLEAN.encode("cp1252"), "line 3, character 3: the text is not utf-8"),
        (LINES + '{"é": 1,}', "line 3, column 9: the JSON is broken"),
        (LINES + "[1]", "line 3, column 1: Expected `object`"),
        (LINES.replace('"007"', "7"), 'line 1, member "account": 7 does not fit'),
        (LINES.replace("paid", "payd"), 'line 1: member "payd": unknown parameter "payd": the nearest is "p'),
        (HEADER + "x" * 300_000 + ",1,1,2024-01-31", "line 2: the arguments: 300,0"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_fault_in_the_file_is_named_with_its_line(content, message):
    assert refusal(content).startswith(message)


@pytest.mark.parametrize(
    ("body", "is_totals"),
    [
        ("Ann,250\nBob,12.5\nTotal,262.50", True),
        ("Ann,33.33\nBob,33.33\nCy,33.33\n Grand total:,100.00", True),
        ("Ann,250\nSumme,250", True),
        ("Ann,250\nBob,-12\nCy,7\n,245", True),
        ("Ann,250\nBob,12\nTotal,300", False),
        ("Ann,250\nBob,12\nCy,7\nSumner,269", False),
        ("Ann,1\nBob,2\n,3", False),
        ("Ann,250\n,12\nCy,7\n,269", False),
        ("Ann,0\nTotal,0", False),
        ("Total,250", False),
    ],
)
def test_a_last_row_is_taken_for_totals_only_with_a_sum_and_a_second_sign(body, is_totals):
    def pay(ctx, name: str, amount: Decimal): ...

    found = rows(f"name,amount\n{body}", pay)
    assert taken_for_totals(found) == ([found[-1].line] if is_totals else [])


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("Ann,,250\nBob,,12.5\nSubtotal,,262.5\nCy,,7\nDi,,1\nSub-total,,8\nGrand total,,270.5", [4, 7]),
        ("Ann,10,250\nNorth Total,10,250\nBob,20,3.33\nCy,20,3.33\nSouth Total,20,6.66\nDi,30,1", [3, 6]),
        ("Total Oil,,90\nAnn,,250\nBob,,12\nZwischensumme,,262\nCy,,7", [5]),
        ("Ann,1,250\nBob,1,12\nTotal Oil,2,90\nCy,1,7", []),
        ("Total due,,5\nTotal due,,5\nTotal due,,5", []),
        ("Ann,,250\nBob,,12\nSumner,,262\nCy,,7", []),
    ],
)
def test_a_labelled_row_that_adds_up_its_group_is_taken_for_subtotals(body, lines):
    def pay(ctx, name: str, amount: Decimal, n: int = 0): ...

    assert taken_for_totals(rows(f"name,n,amount\n{body}", pay)) == lines


def test_the_first_ten_faults_are_listed_together():
    assert refusal("n,value\n" + "1,x\n" * 50, taking(int)).count("is not a number") == 10


def test_lines_above_the_header_are_not_left_out_in_silence():
    notes = []
    rows(SAVED["a title"], note=notes.append)
    assert notes == ["The header is on line 4. What stands above it is left out."]


def test_another_encoding_is_read_when_it_is_named():
    assert args(CLEAN.encode("cp1252"), encoding="cp1252") == JOBS


def test_a_workbook_and_a_missing_file_are_refused_with_the_cause(tmp_path):
    (tmp_path / "book.xlsx").write_bytes(b"PK\x03\x04")
    for name, cause in {"book.xlsx": "save the sheet as CSV", "none.csv": "No such file"}.items():
        with pytest.raises(Invalid, match=cause), open_source(str(tmp_path / name), None):
            pass


def test_the_key_comes_from_a_parameter_or_from_a_column_of_its_own():
    content = "Lane,n,value,remark\na.b *,007,x,hm\n🙂,7,y,\n"
    found = rows(content, taking(str), key_field="lane", ignore=("remark",))
    assert [(row.key, row.args) for row in found] == [
        ("a.b *", b'{"n":7,"value":"x"}'),
        ("🙂", b'{"n":7,"value":"y"}'),
    ]
    assert [row.key for row in rows(content, taking(str), key_field="n", ignore=("remark", "lane"))] == [
        "7"
    ] * 2
    assert rows('{"n": 1, "value": "x", "lane": 5}', taking(str), key_field="lane")[0].key == "5"
    assert "line 3" in refusal(content, taking(str), key_field="remark", ignore=("lane",))
    assert 'the nearest is "account"' in refusal(CLEAN, key_field="acount")


def test_a_handler_that_takes_any_name_gets_other_columns_as_text():
    def handler(ctx, n: int = 0, **others): ...

    assert args("A title\nN;Size\n1;2\n", handler) == [{"n": 1, "Size": "2"}]
    assert args("name;size\nn;2\n", handler) == [{"name": "n", "size": "2"}]


def test_other_columns_are_read_by_their_annotation_and_an_empty_cell_is_empty_text():
    def as_text(ctx, **row): ...
    def as_amounts(ctx, item: str, **amounts: Decimal): ...

    content = "Item,Deposit\nrent,\ngas,$1.50\n"
    assert args(content, as_text) == [{"Item": "rent", "Deposit": ""}, {"Item": "gas", "Deposit": "$1.50"}]
    assert args(content, as_amounts) == [{"item": "rent"}, {"item": "gas", "Deposit": "1.50"}]


def test_a_title_that_is_no_parameters_name_is_given_to_one_with_an_option():
    def pay(ctx, payee: str, amount_eur: Decimal = Decimal(0), cents: int = 0, **others): ...

    paid = [{"payee": "a", "amount_eur": "2"}]
    assert args("Payee,Amount (EUR)\na,2", pay) == paid
    for content in ("Report\nTo,Net (€)\na,2", '{"to": "a", "Net (€)": "2"}'):
        [row] = rows(content, pay, column=("to=payee", "Net (€) = amount_eur"), key_field="payee")
        assert ([json.loads(row.args)], row.key) == (paid, "a")
        assert "--column: unknown" in refusal(content, pay, column=("to=payee", "Gross=amount_eur"))
    assert 'give --column "Amount EUR (net)=amount_eur"' in refusal("Payee,Amount EUR (net)\na,2", pay)
    assert args("Payee,Cent\na,2", pay, column=("Cent=Cent",)) == [{"payee": "a", "Cent": "2"}]
    assert "counts hundredths" in refusal("Payee,Cents\na,$2.00", pay)
    assert args(HEADER) == []


def test_memory_does_not_grow_with_the_file(tmp_path):
    (tmp_path / "rows.csv").write_text("n,value\n" + f"1,{'x' * 5000}\n" * 4000)
    schema = Signature("post", taking(str)).args_schema
    tracemalloc.start()
    with open_source(str(tmp_path / "rows.csv"), None) as source, (tmp_path / "spool").open("w+b") as file:
        spool = Spool(file)
        for row in read_rows(source, schema, Reading(), print):
            spool.add(row)
        sizes = [(len(batch.lines), len(batch.body)) for batch in spool.batches(b'{"app":"a"}', "x", 0)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sum(count for count, _ in sizes), max(size for _, size in sizes) < 810_000) == (4000, True)
    assert peak < 8_000_000


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff") | st.sampled_from(',;"\n\t '))


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(TEXT, st.integers(), st.decimals(-(10**9), 10**9, places=2), st.dates(), st.booleans()),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([",", ";", "\t", "json"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_values_arrive_as_written_however_the_file_is_saved(table, delimiter, encoding, line_end):
    names, out = HEADER.strip().split(","), io.StringIO()
    expected = [json.loads(encode(dict(zip(names, row, strict=True)))) for row in table]
    if delimiter == "json":
        out.writelines(json.dumps(job, ensure_ascii=False) + line_end for job in expected)
    else:
        csv.writer(out, delimiter=delimiter, lineterminator=line_end).writerows([names, *table])
    assert args(out.getvalue().encode(encoding)) == expected


@settings(max_examples=200)
@given(st.sampled_from([CLEAN, LINES]), st.integers(0, 200), st.integers(0, 5), st.binary(max_size=4))
def test_a_damaged_file_gives_jobs_that_fit_or_an_error_with_a_line(content, place, cut, put):
    data = content.encode()
    try:
        rows(data[:place] + put + data[place + cut :])
    except Invalid as error:
        assert "line " in str(error) or "empty" in str(error) or "workbook" in str(error)
