"""Which requests count as the same."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.host.keyed.fingerprint import Fingerprints
from blockhost.model.run import RunSpec

SECRET = {"type": "string", "writeOnly": True}
TREE = {"properties": {"pin": SECRET, "below": {"items": {"$ref": "#/$defs/Tree"}}}}
SCHEMA = {
    "$defs": {"Tree": TREE},
    "properties": {
        "pin": {"secret": True},
        "rows": {"secret": False},
        "tree": {"anyOf": [{"$ref": "#/$defs/Tree"}, {"type": "null"}]},
        "by_name": {"additionalProperties": SECRET},
        "pair": {"prefixItems": [{}, SECRET]},
    },
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


def hashed(input, schema=SCHEMA, key=b"key"):
    block = SimpleNamespace(id="id", input_schema=schema)
    text = json.dumps(input) if isinstance(input, dict) else input
    return Fingerprints(block).of(key, RunSpec("block"), text)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(VALUES)
def test_spelling_does_not_matter(value):
    input = {"rows": value, "other": 1}
    respelt = json.dumps(input, indent=2, sort_keys=True, ensure_ascii=False)
    assert hashed(input) == hashed(respelt) == hashed(memoryview(respelt.encode()))
    assert hashed(input) != hashed({"rows": [value], "other": 1})


def test_an_input_with_a_byte_order_mark_is_compared_like_any_other():
    assert hashed('\ufeff{"rows": 1}') == hashed({"rows": 1}) != hashed('\ufeff{"rows": 2}')


@pytest.mark.parametrize(
    ("one", "other"),
    [("1", "1.0"), ("0.1", "0.10000000000000000001"), (str(2**70), str(2**70 + 1)), ("1", '"1"')],
)
def test_no_number_is_rounded(one, other):
    assert hashed(f'{{"rows": {one}}}') != hashed(f'{{"rows": {other}}}')


@pytest.mark.parametrize(
    "text",
    [
        '{"pin": "?", "rows": "!"}',
        '{"tree": {"below": [{"below": [{"pin": "?", "label": "!"}]}]}}',
        '{"by_name": {"!": "?"}}',
        '{"pair": ["!", "?"]}',
        '{"pin": "?", "rows": ["!"' + ",0" * 200_000 + "]}",
    ],
    ids=lambda text: text[:30],
)
def test_no_guess_at_a_secret_can_be_tested(text):
    assert hashed(text) == hashed(text.replace("?", "another")) != hashed(text.replace("!", "a"))


def test_an_input_with_very_many_values_may_still_differ_in_spacing():
    rows = {"rows": [0] * 200_001}
    assert hashed(rows, {}) == hashed(json.dumps(rows, separators=(",", ":")), {})
    assert hashed(rows, {}) != hashed({"rows": [0] * 200_002}, {})


def test_text_that_is_no_json_and_the_salt():
    assert hashed("") == hashed(" {} ") != hashed("{}", key=b"other")
    for text in ('{"pin": "a"', "[" * 100_000, b'"\xff"', '"\ud800"'):
        assert hashed(text) == hashed("{")
        assert hashed(text, {}) != hashed("{", {})
