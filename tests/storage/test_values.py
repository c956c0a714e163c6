import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blockhost.model.state import StateError
from blockhost.sdk.state_values import decode, encode

FINITE = {"allow_nan": False, "allow_infinity": False}
NUMBERS = st.integers() | st.floats(**FINITE) | st.decimals(**FINITE)
VALUES = st.recursive(
    st.none() | st.booleans() | st.text() | NUMBERS,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
LOOP = []
LOOP.append(LOOP)


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_a_value_is_json_and_comes_back_with_its_types_and_digits(value):
    json.loads(encode(value))
    assert repr(decode(encode(value))) == repr(value)


@pytest.mark.parametrize("text", ["19.90", "0.000", "-0", "5", "1E+400", "0." + "1" * 60])
def test_a_decimal_keeps_its_precision(text):
    assert repr(decode(encode(Decimal(text)))) == repr(Decimal(text))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([date(2030, 1, 1)], "datetime.date is not a JSON type"),
        ({1: 2}, "key of type int"),
        (float("nan"), "nan is not a JSON number"),
        (Decimal("Infinity"), "Infinity is not a JSON number"),
        (["\ud800"], "lone surrogate"),
        (LOOP, "contains itself"),
        ([["x" * 1000] * 10**4] * 10**4, "larger than 1 MiB"),
    ],
)
def test_a_refusal_names_its_cause(value, cause):
    with pytest.raises(StateError, match=cause):
        encode(value)
