import json
import subprocess
import sys
from datetime import datetime, timedelta
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field, PlainSerializer, SerializeAsAny

from blockhost import BlockSchemaOutput, SchemaField
from tests.sdk.schemas import encode, output_fault

FINE = "2030-01-02T03:04:05.000000006"
RECORD = np.dtype([("n", "i4"), ("at", "M8[D]"), ("xy", "f4", 2)])
TABLE = pd.DataFrame({"n": pd.array([2**60 + 1, None], dtype="Int64"), "s": ["a", None]})


class Box(BaseModel):
    content: Any


class Paid(BaseModel):
    at: datetime | None
    took: timedelta | None = None


class Line(BaseModel):
    n: int | None


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (np.bool_(True), True),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.float16(0.1), 0.1),
        (np.float32(0.1), 0.1),
        (np.float64(0.1), 0.1),
        (np.str_("é"), "é"),
        (np.complex64(1 + 2j), "1+2j"),
        (np.array(3), 3),
        (np.array({"a": 1}), {"a": 1}),
        (np.zeros((2, 0)), [[], []]),
        (np.arange(6, dtype=">i2").reshape(2, 3).T[::2], [[0, 3], [2, 5]]),
        (np.array([b"a"]), ["a"]),
        (np.array(["a"], dtype="T"), ["a"]),
        (np.array([np.int8(1), None, pd.NA], dtype=object), [1, None, None]),
        (np.ma.masked_invalid([[1.5, np.nan]]), [[1.5, None]]),
        (np.ma.masked, None),
        (np.array([(1, "NaT", (0.1, 2))], RECORD), [{"n": 1, "at": None, "xy": [0.1, 2.0]}]),
        (np.ones(1, RECORD)[0], {"n": 1, "at": "1970-01-02", "xy": [1.0, 1.0]}),
        (np.ma.array([(1, 2)], "i,i", mask=[(0, 1)]), [{"f0": 1, "f1": None}]),
        (np.array([[FINE, "NaT"]], "M8[ns]"), [[FINE, None]]),
        (np.datetime64("2030-01-02T03", "h"), "2030-01-02T03:00:00"),
        (np.array([90, "NaT"], "m8[s]"), ["PT1M30S", None]),
        (np.timedelta64(-1, "ns"), "-PT0.000000001S"),
        (np.timedelta64(2, "M"), "P2M"),
        ({np.int64(1): np.True_}, {"1": True}),
        ([pd.NA, pd.NaT], [None, None]),
        (pd.Timestamp(FINE), FINE),
        (pd.Timedelta("90s"), "PT1M30S"),
        (pd.Period("2030Q1"), "2030Q1"),
        (pd.Series(["b", "a", "b", None]).unique()[:2], ["b", "a"]),
        (pd.array([True, None]), [True, None]),
        (pd.array([0.1, None], dtype="Float32"), [0.1, None]),
        (pd.Categorical(["a", None]), ["a", None]),
        (pd.arrays.SparseArray([1.0, np.nan]), [1.0, None]),
        (pd.to_datetime([FINE, None]), [FINE, None]),
        (pd.period_range("2030-01", periods=1, freq="M"), ["2030-01"]),
        (pd.RangeIndex(2), [0, 1]),
        (pd.MultiIndex.from_tuples([(1, "a")]), [[1, "a"]]),
        (pd.Series(["a", "a"]).value_counts(), {"a": 2}),
        (TABLE, {"n": {"0": 2**60 + 1, "1": None}, "s": {"0": "a", "1": None}}),
        (list(TABLE.itertuples(index=False))[1], [None, None]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_on_an_untyped_pin_and_in_a_model(value, sent):
    assert repr(json.loads(encode(Any, value))) == repr(sent)
    assert repr(json.loads(encode(Box, Box(content=[value])))) == repr({"content": [sent]})


@pytest.mark.parametrize(
    ("kind", "value", "sent"),
    [
        (bool, np.float64(1) > 0, True),
        (list[list[float]], np.eye(2), [[1, 0], [0, 1]]),
        (tuple[int, int], np.arange(2), [0, 1]),
        (list[Annotated[int, PlainSerializer(hex, return_type=str)]], np.arange(1), ["0x0"]),
        (list[float | None], pd.Series([1.5, np.nan], index=[7, 7]), [1.5, None]),
        (list[int] | None, pd.Series([1]), [1]),
        (dict[str, float], pd.Series({"a": 1.5}), {"a": 1.5}),
        (dict[str, list[Any]], TABLE, {"n": [2**60 + 1, None], "s": ["a", None]}),
        (list[list[Any]], TABLE, [[2**60 + 1, "a"], [None, None]]),
        (list[Line], TABLE[["n"]], [{"n": 2**60 + 1}, {"n": None}]),
        (Line, TABLE.iloc[1], {"n": None}),
        (datetime | None, pd.NaT, None),
        (Paid, Paid.model_construct(at=pd.NaT, took=pd.NaT), {"at": None, "took": None}),
        (Paid, Paid(at=pd.Timestamp(FINE)), {"at": FINE, "took": None}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_on_a_typed_pin(kind, value, sent):
    assert json.loads(encode(kind, value)) == sent


@pytest.mark.parametrize(
    ("kind", "value", "path", "reason"),
    [
        (Any, np.array([[1, np.inf]], "f4"), "/0/1", "finite"),
        (Any, np.array([np.nan] * 100, "f4"), "/0", "finite"),
        (list[float], pd.Series([1, None]), "/1", "got null"),
        (list[int], np.array([1.5]), "/0", "expected integer"),
        (list[Annotated[int, Field(ge=0)]], np.array([0, -1]), "/1", "minimum"),
        (Any, pd.Series([1, 2], index=[0, 0]), "", "reset_index()"),
        (Any, TABLE.groupby("s"), "", "DataFrameGroupBy has no JSON form"),
        (Any, np.dtype(int), "", "has no JSON form"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_refusals(kind, value, path, reason):
    fault = output_fault(kind, value)
    assert (fault.path, reason in fault.message) == ("/pin" + path, True), fault


def test_a_float32_has_the_digits_that_numpy_prints():
    random = np.random.default_rng(1)
    anything = random.integers(0, 2**32, 20_000, dtype="u4").view("f4")
    edges = [0.0, -0.0, *2.0 ** np.arange(-60, 40), *10.0 ** np.arange(-20, 12)]
    for values in (anything[np.isfinite(anything)], random.normal(size=20_000), np.array(edges)):
        narrow = values.astype("f4")
        sent = np.array(json.loads(encode(list[float], narrow)))
        assert sent.astype("f4").tobytes() == narrow.tobytes()
        assert sent.tolist() == [float(str(number)) for number in narrow]


def test_a_long_double_keeps_its_digits():
    third = np.longdouble(1) / 3
    assert np.longdouble(encode(float, third)) == third


def test_a_pin_may_be_declared_as_an_array():
    class Output(BlockSchemaOutput, arbitrary_types_allowed=True):
        vector: np.ndarray = SchemaField()

    assert Output.validate_field("vector", np.arange(2)) is None
    assert "expected array" in Output.validate_field("vector", 1)


def test_encoding_imports_neither_library():
    script = """
import sys, types, typing
import blockhost.cli.main, blockhost.fixtures.running, blockhost.worker.main
from tests.sdk.schemas import encode
assert encode(list[typing.Any], (types.SimpleNamespace(a={1}),)) == '[{"a":[1]}]'
assert not {"numpy", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_table_sends_only_the_columns_that_its_rows_declare(caplog):
    table = pd.DataFrame({"content": ["a", None], "password_hash": ["canary", "canary"]})
    assert encode(list[Box], table) == '[{"content":"a"},{"content":null}]'
    (message,) = caplog.messages
    assert "password_hash" in message
    assert "canary" in encode(list[SerializeAsAny[Box]], table)


def test_a_missing_cell_that_became_a_bare_nan_is_refused_with_the_way_out():
    rows = pd.DataFrame({"n": [1.5, None]}).to_dict("records")
    assert "DataFrame itself" in output_fault(list[dict], rows).message
