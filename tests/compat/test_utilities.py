import copy
import json
import logging
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum, StrEnum
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr

from blockhost import MediaFileType
from blockhost.compat.conversion import ConversionError, convert
from blockhost.compat.json_text import dumps, loads, to_dict, validate_with_jsonschema
from blockhost.compat.mock import MockObject
from blockhost.compat.truncation import TruncatedLogger, truncate
from blockhost.compat.type_matching import type_match

quick = settings(derandomize=True, deadline=None, database=None, max_examples=60)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=8,
)
Colour = StrEnum("Colour", ["RED"])
Size = Enum("Size", {"BIG": 2})


class Event(BaseModel):
    at: datetime = Field(alias="startsAt")
    note: str | None = None


@pytest.mark.parametrize(
    ("value", "target", "expected"),
    [
        (5, str, "5"),
        (True, str, "true"),
        ({"é": [1, 2]}, str, '{"\\u00e9": [1, 2]}'),
        ([None, 1], list[str], ["null", "1"]),
        ("3.9", int, 3),
        (" -3.9 ", int, -3),
        ("1e3", int, 1000),
        ("9007199254740993", int, 9007199254740993),
        ("2.5", float, 2.5),
        (True, float, 1.0),
        (["TRUE", "1", "yes", "", 2, []], list[bool], [True, True, False, False, True, False]),
        ((1, 2), list, [1, 2]),
        ({"a": 1}, list, [("a", 1)]),
        (' [1, "2"] ', list[int], [1, 2]),
        ("[broken]", list, ["[broken]"]),
        ("5", list, ["5"]),
        ('{"1": "2"}', dict[int, float], {1: 2.0}),
        (["a"], dict, {0: "a"}),
        ("[1]", dict, {"value": [1]}),
        ("one", dict, {"value": "one"}),
        (" one\n", list, ["one"]),
        ("aab", set, {"a", "b"}),
        ({"a": 1}, tuple, (("a", 1),)),
        (5, tuple, (5,)),
        (["1", "2", "3"], tuple[int, ...], (1, 2, 3)),
        (["1", 2], tuple[int, str], (1, "2")),
        (1.5, int | str, 1),
        ("one", int | str, "one"),
        (None, str | None, None),
        ("4", Annotated[int | None, "note"], 4),
        ("red", Colour, Colour.RED),
        ("a.png", MediaFileType, MediaFileType("a.png")),
        (2, Size, 2),
        ({"x": 1}, Event, {"x": 1}),
        (1, Literal["a"], 1),
        ("1", Any, "1"),
    ],
)
def test_convert(value, target, expected):
    converted = convert(value, target)
    assert (type(converted), repr(converted)) == (type(expected), repr(expected))


@pytest.mark.parametrize(
    ("value", "target"),
    [
        ("hunter2", int),
        ("hunter2", float | None),
        ("hunter2", Colour),
        ("1e999999999", int),
        ("nan", int),
        ("inf", float),
        ([1, 2], int),
        (None, int),
        ([1, 2, 3], tuple[int, int]),
        ([[1]], set),
    ],
)
def test_convert_invents_no_value_and_quotes_none(value, target):
    with pytest.raises(ConversionError, match="cannot convert this") as raised:
        convert(value, target)
    assert "hunter2" not in str(raised.value)


@quick
@given(json_values, st.sampled_from([str, int, float, bool, list[str], dict[str, str], set, tuple]))
def test_a_converted_value_has_the_type(value, target):
    try:
        converted = convert(value, target)
    except ConversionError:
        assert target in (int, float, set)
    else:
        assert type_match(converted, target) is converted


@pytest.mark.parametrize(
    ("value", "target"),
    [("1", int), ([1, "a"], list[int]), ({"a": 1}, dict[str, str]), ((1,), tuple[int, int])],
)
def test_type_match_refuses(value, target):
    with pytest.raises(TypeError, match="expected"):
        type_match(value, target)


def test_values_are_encoded_before_they_are_written():
    moment = datetime(2026, 1, 2, tzinfo=UTC)
    value = [Event(startsAt=moment), moment, timedelta(minutes=1), Size.BIG, {1}, "é".encode()]
    value += [Decimal(2), Decimal("2.5"), SecretStr("x"), MockObject(a=1), float("nan"), {None: 1}]
    assert dumps(value, sort_keys=True, ensure_ascii=True) == (
        '[{"startsAt":"2026-01-02T00:00:00Z","note":null},"2026-01-02T00:00:00+00:00",60.0,2,[1],'
        '"é",2,2.5,"**********",{"a":1},null,{"null":1}]'
    )
    with pytest.raises(ValueError, match="no JSON form"):
        to_dict(object())


@quick
@given(json_values)
def test_dumps_and_loads_agree_with_the_standard_library(value):
    assert loads(dumps(value)) == loads(dumps(value, indent=4).encode()) == value
    assert json.loads(dumps(value)) == value


def test_any_indent_is_two_spaces():
    assert dumps({"a": [1], "b": {}}, indent=8) == '{\n  "a": [\n    1\n  ],\n  "b": {}\n}'


@pytest.mark.parametrize("text", ["", "{", "NaN", b"\xff", None, pytest.param("[" * 10**5, id="[")])
def test_loads_refuses_or_falls_back(text):
    assert loads(text, fallback=None) is None
    with pytest.raises(json.JSONDecodeError):
        loads(text)


def test_loads_checks_the_target_type():
    assert loads("\ufeff[1]", target_type=list[int]) == [1]
    with pytest.raises(TypeError):
        loads("[1]", target_type=dict, fallback={})


def test_validate_with_jsonschema():
    schema = {"properties": {"n": {"type": "integer"}}}
    assert validate_with_jsonschema(schema, {"n": Size.BIG}) is None
    assert validate_with_jsonschema(schema, {"n": "1"}) == "/n: expected integer, got string"


def test_mock_object():
    mock = MockObject(a=1, self=2)
    mock.b = [3]
    assert (mock.a, mock.self, mock.unknown, copy.deepcopy(mock).b) == (1, 2, None, [3])
    assert mock(1, key=2) is mock


def test_truncate_cuts_the_middle():
    assert truncate("abcdefghij", 5) == "abc… (5 characters cut) …ij"
    assert truncate("abcde", 5) == "abcde"
    value = {"rows": list(range(1000)), "text": "<" + "x" * 5000 + ">", "n": 1}
    short = truncate(value, 300)
    assert 150 < len(str(short)) <= 300
    assert (short["rows"][0], short["rows"][-1], short["text"][0], short["n"]) == (0, 999, "<", 1)
    assert "items cut" in str(short["rows"])
    assert len(value["rows"]) == 1000
    assert truncate(value, 10**5) is value


def test_truncated_logger(caplog):
    log = TruncatedLogger(logging.getLogger("sample"), "[p]", {"run": 1}, max_length=30)
    with caplog.at_level(logging.DEBUG):
        for method in (log.debug, log.info, log.warning, log.error):
            method("100%s", message="m")
        try:
            raise KeyError("k")
        except KeyError:
            log.exception("x" * 100)
    assert [record.levelno for record in caplog.records] == [10, 20, 30, 40, 40]
    first, last = caplog.records[0], caplog.records[-1]
    assert first.getMessage() == "[p] 100%s {'message': 'm'}"
    assert (first.json_fields, first.filename) == ({"run": 1, "message": "m"}, "test_utilities.py")
    assert (last.exc_info[0], last.getMessage().count("x")) == (KeyError, 26)
