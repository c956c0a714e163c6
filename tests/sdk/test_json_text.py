import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.sdk.errors import InvalidInput
from blockhost.sdk.values.json_text import parse_input


@pytest.mark.parametrize("text", ["", b"", " \r\n", "{}", b"\xef\xbb\xbf{}\r\n", "\ufeff{}"])
def test_nothing_is_an_empty_object(text):
    assert parse_input(text) == {}


def test_numbers_and_key_order_are_exact():
    text = f'{{"z": 9007199254740993, "a": 1.0, "m": {-(10**40)}, "b": 4}}'
    assert json.dumps(parse_input(text)) == text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[]", "expected a JSON object, got array"),
        ("null", "got null"),
        ('{"a": NaN}', "finite"),
        ('{"a": [Infinity]}', "finite"),
        ('{"a": 1e999}', "finite"),
        ('{"a": -1e999}', "finite"),
        ('{"a": 1' + "0" * 5000 + "}", "too large"),
        (r'{"a": "\ud800"}', "lone surrogate"),
        (r'{"a": "\udc00 and more"}', "lone surrogate"),
        (r'{"\ud800 and more": 1}', "surrogate"),
        ('{"a": "\ud800"}', "lone surrogate"),
        (b'{"a": "\xff"}', "UTF-8"),
        ('{"a": "hunter2"', "not valid JSON"),
        ("{} {}", "not valid JSON"),
        ('{"a":' + "[" * 1_000_000, "128"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_refusals_name_their_cause(text, reason):
    with pytest.raises(InvalidInput, match=reason) as caught:
        parse_input(text)
    assert len(caught.value.violations) == 1
    assert "hunter2" not in str(caught.value)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.integers(126, 131), st.text('[]{}"\\a'), st.booleans())
def test_depth_is_measured_whatever_strings_hold(depth, noise, with_siblings):
    value = noise
    for level in range(depth):
        siblings = [[], noise] if with_siblings and level else [noise]
        value = {noise: value} if (depth - level) % 2 else [*siblings, value]
    if depth <= 128:
        assert parse_input(json.dumps(value)) == value
    else:
        with pytest.raises(InvalidInput, match="128"):
            parse_input(json.dumps(value))
