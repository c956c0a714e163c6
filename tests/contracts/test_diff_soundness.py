"""Whatever the diff calls compatible, an independent validator must find compatible too."""

import copy
import random
from itertools import compress, count, product

import pytest
from jsonschema import Draft202012Validator

from blockhost.contracts.diff import diff
from blockhost.contracts.diff_schemas import Comparison
from tests.contracts.contracts import from_schemas

SCALARS = [None, True, False, -1, 0, 1, 1.0, 1.5, 2, 3, "", "a", "b", "ab", "abc"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
KEYS = ["a", "b"]


def random_rule(rng, depth):
    def inner():
        return random_schema(rng, depth - 1)

    def several():
        return [inner() for _ in range(rng.randint(1, 2))]

    makers = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 3)),
        "enum": lambda: rng.sample([*SCALARS, [], [1], {"a": 1}], 4),
        "const": lambda: rng.choice(SCALARS),
        "pattern": lambda: rng.choice(["^a", "b$"]),
        "multipleOf": lambda: rng.choice([0.5, 1, 2]),
        "uniqueItems": lambda: True,
        "required": lambda: rng.sample(KEYS, 1),
    }
    for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[name] = lambda: rng.choice([0, 1, 1.5, 2])
    for name in ("Length", "Items", "Properties"):
        makers["min" + name] = makers["max" + name] = lambda: rng.randint(0, 2)
    nested = {
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], several),
        **dict.fromkeys(["items", "additionalProperties", "propertyNames", "not"], inner),
        "properties": lambda: {key: inner() for key in rng.sample(KEYS, rng.randint(1, 2))},
        "patternProperties": lambda: {"^a": inner()},
    }
    choices = nested if depth > 0 and rng.random() < 0.6 else makers
    name = rng.choice(sorted(choices))
    return {name: choices[name]()}


def random_schema(rng, depth):
    if rng.random() < 0.1:
        return rng.choice([True, False, {"$ref": "#/$defs/Node"}, {"$ref": "#/$defs/Node"}])
    schema = {"type": rng.sample(TYPES, 2)} if rng.random() < 0.4 else {}
    for _ in range(rng.randint(1, 3)):
        schema |= random_rule(rng, depth)
    if "properties" in schema:
        # Stated, because the diff assumes that a model is sent no undeclared fields otherwise.
        schema.setdefault("additionalProperties", rng.random() < 0.5)
    return schema


def random_value(rng, depth):
    kind = rng.random() if depth else 0
    if kind < 0.5:
        return rng.choice(SCALARS)
    if kind < 0.7:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    keys = rng.sample([*KEYS, "ab"], rng.randint(0, 2))
    return {key: random_value(rng, depth - 1) for key in keys}


def nodes_of(schema):
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in ("properties", "patternProperties"):
                value = list(value.values())
            if key not in ("enum", "const"):
                for child in value if isinstance(value, list) else [value]:
                    yield from nodes_of(child)


def random_pair(rng):
    """A document, and the same with one rule added, replaced or dropped."""
    node = {"type": ["array", "integer"], "items": random_schema(rng, 1)}
    old = {
        "type": "object",
        "properties": {"x": {"anyOf": [random_schema(rng, 2), False]}},
        "additionalProperties": False,
        "$defs": {"Node": node},
    }
    new = copy.deepcopy(old)
    item = new["$defs"]["Node"]["items"]
    target = rng.choice([*nodes_of(new["properties"]["x"]), *nodes_of(item)])
    if rng.random() < 0.4:
        del target[rng.choice(sorted(target))]
    else:
        target |= random_rule(rng, 1)
    if "properties" in target:
        target.setdefault("additionalProperties", True)
    return old, new


def count_checked(seed, rounds):
    rng = random.Random(seed)
    values = [{"x": value} for value in SCALARS + [random_value(rng, 2) for _ in range(60)]]
    checked = 0
    for _ in range(rounds):
        pair = random_pair(rng)
        valid = [list(map(Draft202012Validator(schema).is_valid, values)) for schema in pair]
        for inner, outer in ((0, 1), (1, 0)):
            lost = [v for v, a, b in zip(values, valid[inner], valid[outer], strict=True) if a > b]
            if not lost:
                continue
            checked += 1
            one, other = pair[inner], pair[outer]
            as_input = diff([from_schemas(one, {})], [from_schemas(other, {})])
            as_output = diff([from_schemas({}, other)], [from_schemas({}, one)])
            for found in (as_input, as_output):
                assert any(change.breaking for change in found.changes), (one, other, lost[0])
    return checked


@pytest.mark.parametrize("seed", range(2))
def test_a_change_that_loses_a_valid_value_is_never_called_compatible(seed):
    assert count_checked(seed, rounds=100) > 10


def test_nor_is_the_step_from_any_single_rule_to_any_other():
    rng = random.Random(0)
    values = SCALARS + [random_value(rng, 2) for _ in range(150)]
    rules = {repr(rule): rule for rule in (random_rule(rng, 0) for _ in range(150))}.values()
    schemas = [{"type": "integer"} | rule for rule in rules if "imum" in repr(rule)] + [*rules]
    valid = [set(compress(count(), map(Draft202012Validator(s).is_valid, values))) for s in schemas]
    document = {"anyOf": schemas}
    comparison = Comparison(document, document, is_input=True)
    for (old, before), (new, after) in product(zip(schemas, valid, strict=True), repeat=2):
        assert before <= after or comparison.gaps(old, new), (old, new)


def test_no_schema_differs_from_its_copy():
    rng = random.Random(0)
    for _ in range(200):
        schema, _ = random_pair(rng)
        old, new = (from_schemas(copy.deepcopy(schema), copy.deepcopy(schema)) for _ in "12")
        assert diff([old], [new]).changes == [], schema
