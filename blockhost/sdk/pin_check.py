"""Checking a plain value against a JSON Schema, with no coercion and without quoting the value."""

import json
from functools import cached_property
from typing import Any, NoReturn

from blockhost.sdk.errors import Violation, pointer, printable
from blockhost.sdk.flatten import Schema
from blockhost.sdk.json_text import json_type

_PYTHON_TYPES: dict[str, set[type]] = {
    "string": {str},
    "integer": {int},
    "number": {int, float},
    "boolean": {bool},
    "null": {type(None)},
    "array": {list},
    "object": {dict},
}
_EVERY_TYPE = frozenset[type]().union(*_PYTHON_TYPES.values())
# Every keyword that can refuse a value, but for `type` and `anyOf`, and the types it applies to.
_LIMITS: dict[str, frozenset[type]] = {
    keyword: frozenset(types)
    for types, keywords in [
        ({str}, "minLength maxLength pattern"),
        ({int, float}, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
        ({list}, "items prefixItems minItems maxItems uniqueItems contains unevaluatedItems"),
        ({dict}, "properties patternProperties additionalProperties unevaluatedProperties"),
        ({dict}, "required propertyNames minProperties maxProperties"),
        ({dict}, "dependencies dependentRequired dependentSchemas"),
        (_EVERY_TYPE, "enum const allOf oneOf not if $ref $dynamicRef"),
    ]
    for keyword in keywords.split()
}
_OPEN_KEYWORDS = ("items", "additionalProperties")


def accepted_types(schema: Schema | bool) -> frozenset[type]:
    """The Python types of which every plain value fits `schema`, so that none needs a check."""
    if isinstance(schema, bool):
        return _EVERY_TYPE if schema else frozenset()
    types = _EVERY_TYPE
    if "type" in schema:
        names = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        types &= {kind for name in names for kind in _PYTHON_TYPES.get(name, ())}
    if "anyOf" in schema:
        types &= {kind for member in schema["anyOf"] for kind in accepted_types(member)}
    for keyword in schema.keys() & _LIMITS.keys():
        if not (keyword in _OPEN_KEYWORDS and schema[keyword] in (True, {})):
            types -= _LIMITS[keyword]
    return types


class PinCheck:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._accepted = accepted_types(schema)

    def fault(self, value: Any) -> Violation | None:
        """The first way in which `value` does not fit."""
        if type(value) in self._accepted or self._validator.is_valid(value):
            return None
        return _explain(self._schema, self._validator, value)

    @cached_property
    def _validator(self) -> Any:
        return _compile(self._schema)


def _compile(schema: Schema) -> Any:
    import jsonschema_rs  # here, because most workers never meet a pin that needs it

    return jsonschema_rs.Draft202012Validator(schema, validate_formats=False, retriever=_no_fetch)


def _no_fetch(uri: str) -> NoReturn:
    raise ValueError("a block's schema may not refer to another document")


def _explain(schema: Schema, validator: Any, value: Any) -> Violation:
    import jsonschema_rs

    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        place, rule = error.instance_path, error.schema_path
    for step in place:
        value = value[int(step) if isinstance(value, list) else str(step)]
    keyword, limit = rule[-1] if rule else "", _look_up(schema, rule)

    if keyword in ("anyOf", "oneOf") and isinstance(limit, list):
        # When one member alone has the value's type, as in `Model | None`, that one was meant.
        meant = [m for m in limit if m.get("type", json_type(value)) == json_type(value)]
        if len(meant) == 1:
            inner = PinCheck({**meant[0], "$defs": schema.get("$defs", {})}).fault(value)
            if inner:
                return Violation(pointer(place) + inner.path, inner.message)
        if not meant:
            keyword, limit = "type", [member["type"] for member in limit]
    if keyword == "required" and isinstance(limit, list):
        missing = next(name for name in limit if name not in value)
        return Violation(pointer([*place, missing]), "Field required")
    return Violation(pointer(place), _describe(str(keyword), limit, value))


def _describe(keyword: str, limit: Any, value: Any) -> str:
    if keyword == "type" and limit:
        expected = " or ".join(map(str, limit)) if isinstance(limit, list) else limit
        return f"expected {expected}, got {json_type(value)}"
    if keyword in ("anyOf", "oneOf"):
        return f"this {json_type(value)} does not fit exactly one of the allowed forms"
    return f"does not satisfy {keyword}: {printable(json.dumps(limit))}"


def _look_up(schema: Schema, rule: list[Any]) -> Any:
    """The value of the keyword at `rule`, a path through the schema."""
    node: Any = schema
    try:
        for step in rule:
            if step == "$ref":
                node = schema["$defs"][node["$ref"].rpartition("/")[2]]
            else:
                node = node[int(step) if isinstance(node, list) else str(step)]
    except (LookupError, TypeError, ValueError):
        return None
    return node
