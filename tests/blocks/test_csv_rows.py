import base64
import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost import BlockExecutionError, BlockInputError
from blocks.csv_rows import CsvRowsBlock
from tests.blocks.running import on, outputs

CLEAN = 'name,price,note\nZoë,"1,5",a\nBob,007,\n'
ROWS = [{"name": "Zoë", "price": "1,5", "note": "a"}, {"name": "Bob", "price": "007", "note": ""}]


async def read(source, **inputs):
    if isinstance(source, bytes):
        return await outputs(CsvRowsBlock(), data=base64.b64encode(source).decode(), **inputs)
    return await outputs(CsvRowsBlock(), text=source, **inputs)


@pytest.mark.parametrize(
    "source",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace("\n", "\r\r\n") + "\x1a",
        CLEAN.replace("\n", ",,\n") + ",,,,\n \n",
        "name;price;note\nZoë;1,5;a\nBob;007\n",
        "name\tprice\tnote\nZoë\t1,5\ta\nBob\t007\t\n",
        "name | price | note\nZoë | 1,5 | a\nBob | 007 |\n",
        'name, price, note\nZoë, "1,5", a\nBob, 007,\n',
        "sep=:\nname:price:note\nZoë:1,5:a\nBob:007:\n",
        "Prices,,\n" + CLEAN,
        "Prices\nAccount,12\n\n" + CLEAN,
        "Who,,\n\nProduct,,\n" + CLEAN,
        "Prices\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        *[CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")],
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    ],
)
async def test_a_table_reads_the_same_however_it_was_saved(source):
    pairs = await read(source)
    assert on("row", pairs) == ROWS
    assert pairs[-1] == ("count", 2)


@pytest.mark.parametrize(
    ("source", "inputs", "rows"),
    [
        ("", {}, []),
        (b"", {}, []),
        ("a,b\n", {}, []),
        ("price\n1,5\n2,5\n", {}, [{"price": "1,5"}, {"price": "2,5"}]),
        ("a,b\nx;y;z,1\n", {}, [{"a": "x;y;z", "b": "1"}]),
        ('a,b\n"x\r\ny",5" nail\n', {}, [{"a": "x\r\ny", "b": '5" nail'}]),
        (",a,a,a_3\n0,1,2,3\n", {}, [{"column_1": "0", "a": "1", "a_3_": "2", "a_3": "3"}]),
        ("A,,B,\na,b,c,d\n1,2,3,4\n", {}, [{"a": "1", "b": "2", "c": "3", "d": "4"}]),
        ("1,2\n", {"header_line": 0}, [{"column_1": "1", "column_2": "2"}]),
        ("x,y\na,b\n1,2\n", {"header_line": 2}, [{"a": "1", "b": "2"}]),
        ("a:b\n 1 :2\n", {"delimiter": ":", "trim": False}, [{"a": " 1 ", "b": "2"}]),
        ("a\n€\n".encode("cp1252"), {"encoding": "cp1252"}, [{"a": "€"}]),
        ("tags\na;b\nc, d\n", {"header_line": 1}, [{"tags": "a;b"}, {"tags": "c, d"}]),
        ('notes\n"a, b"\nnone\n', {}, [{"notes": "a, b"}, {"notes": "none"}]),
        ("Staff\n\na,b\nx,y\n", {}, [{"a": "x", "b": "y"}]),
        ("Staff\na,b\nx,y\n", {"delimiter": ","}, [{"a": "x", "b": "y"}]),
        ("Staff\nFirst name,City\nAnn,Rome\n", {}, [{"First name": "Ann", "City": "Rome"}]),
        ("Staff\na;b\nx;yes\ny;no\n", {}, [{"a": "x", "b": "yes"}, {"a": "y", "b": "no"}]),
        ("Staff\na\tb\nx\ty\n", {}, [{"a": "x", "b": "y"}]),
        ("a,b\n\nx,1\ny,2\n", {}, [{"a": "x", "b": "1"}, {"a": "y", "b": "2"}]),
        ("Sales\nland,2025\nPeru,3\n", {}, [{"land": "Peru", "2025": "3"}]),
        (
            "who;when;note\nAnn;Jan 5, 2026\nBob;Feb 6, 2026\n",
            {},
            [
                {"who": w, "when": f"{d}, 2026", "note": ""}
                for w, d in [("Ann", "Jan 5"), ("Bob", "Feb 6")]
            ],
        ),
        ("a;b, c;d\nx;Jan 5, 2026\n", {}, [{"a": "x", "b, c": "Jan 5, 2026", "d": ""}]),
        ("a, b\nx, y;z\n", {}, [{"a": "x", "b": "y;z"}]),
        (
            'a\tb\n1\t"x\n2\ty"\n',
            {"quoting": False},
            [{"a": "1", "b": '"x'}, {"a": "2", "b": 'y"'}],
        ),
        ('a\tb\n1\t"x\n2\ty"\n', {"quoting": True}, [{"a": "1", "b": "x\n2\ty"}]),
        ('a\tb\n1\t"x\ny"\n', {}, [{"a": "1", "b": "x\ny"}]),
        pytest.param("a\n" + "x" * 200_000, {}, [{"a": "x" * 200_000}], id="large-cell"),
    ],
)
async def test_shapes_and_options(source, inputs, rows):
    assert on("row", await read(source, **inputs)) == rows


async def test_titles_are_reported_before_the_columns():
    pairs = await read("Prices,,\n" + CLEAN)
    assert pairs[:2] == [("skipped", ["Prices"]), ("columns", ["name", "price", "note"])]


@pytest.mark.parametrize(
    ("source", "inputs", "cause"),
    [
        ("a,b\n1,2\n3,4,5\n", {}, "Line 3 has 3 cells"),
        ("sep=,\na,b\n1,2,3\n", {}, "Line 3 has 3 cells"),
        ('a,b\n1,"open\n2,3\n', {}, "line 2 has a quote"),
        ("a\n€\n".encode("cp1252"), {}, "Line 2 is not valid utf-8. Set encoding"),
        (CLEAN.encode("utf-16-le").replace(b"\xeb", b"e"), {}, "utf-16-le"),
        ("notes\nlikes figs, plums\nnone\nred, green\n", {}, "Set header_line to 2 .* or to 1"),
        ("tags\nred;green;blue\nfig;plum;pear\n", {}, "title or the header"),
        ("street\nMain St, 12\nHigh St, 7\n", {}, "title or the header"),
        ("tags\r\r\nred;green\r\r\nfig;plum\r\r\n", {}, "title or the header"),
        ("Report, 2026\n\na,b\nx,y\n", {}, "Set header_line to 3"),
        ("figs, plums\nnone\n", {"header_line": 0}, "Only some lines"),
        ("Weight, in kg\n70\n82\n", {}, "Only some lines"),
        ("fields\nid,name\ncode,title\n", {}, "title or the header"),
        ("name,\nAnn,3\nBob,4\n", {}, "title or the header"),
        ("a,b;c\nd,e;f\n", {}, "by ';' or by ','"),
        ('id\ttitle\n1\t"Blue" moon\n', {}, "line 2 .* set quoting to false"),
        ('id\ttitle\n1\t"Blue\n2\tplain\n3\tvinyl 12"\n', {}, "line 2 joins several rows"),
        ('a\tb\tc\n1\t"x\ty"\n', {}, "line 2 joins"),
        (b"a", {"encoding": "zip"}, "not a known text encoding"),
        (b"PK\x03\x04", {}, "Save the sheet as CSV"),
        (CLEAN, {"header_line": 9}, "no row starts on that line"),
        (CLEAN, {"delimiter": '"'}, "cannot be a quote"),
    ],
)
async def test_what_cannot_be_read_safely_is_explained(source, inputs, cause):
    with pytest.raises(BlockExecutionError, match=cause):
        await read(source, **inputs)


async def test_exactly_one_source():
    for inputs in ({}, {"text": "a", "data": "YQ=="}):
        with pytest.raises(BlockInputError, match="either as text or as data"):
            await outputs(CsvRowsBlock(), **inputs)


cells = st.text(' ,;|\t"\r\nx1é', max_size=6).map("v{}".format)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.tuples(cells, cells, cells), max_size=4), st.sampled_from(",;\t|"))
async def test_what_a_csv_writer_wrote_comes_back(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("a", "b", "c"), *rows])
    pairs = await read(file.getvalue(), trim=False)
    assert on("row", pairs) == [dict(zip("abc", row, strict=True)) for row in rows]
