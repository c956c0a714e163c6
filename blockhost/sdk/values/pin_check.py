"""Checks a plain value against a JSON Schema, without coercing or quoting the value."""

import json
from collections.abc import Iterator, Set
from functools import cached_property
from typing import Any, NoReturn

from blockhost.model.flatten import Schema
from blockhost.model.text import excerpt
from blockhost.model.violations import Violation, pointer
from blockhost.sdk.errors import InvalidOutput
from blockhost.sdk.values.json_text import json_type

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
# Each keyword that can reject a value, except `type` and `anyOf`, with the types it applies to.
_KEYWORDS: list[tuple[Set[type], str]] = [
    ({str}, "minLength maxLength pattern"),
    ({int, float}, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
    ({list}, "items prefixItems minItems maxItems uniqueItems contains unevaluatedItems"),
    ({dict}, "properties patternProperties additionalProperties unevaluatedProperties"),
    ({dict}, "required propertyNames minProperties maxProperties"),
    ({dict}, "dependencies dependentRequired dependentSchemas"),
    (_EVERY_TYPE, "enum const allOf oneOf not if $ref $dynamicRef"),
]
_LIMITS = {keyword: types for types, keywords in _KEYWORDS for keyword in keywords.split()}
_OPEN_KEYWORDS = ("items", "additionalProperties")


def accepted_types(schema: Schema | bool) -> frozenset[type]:
    """Returns the Python types whose plain values all fit `schema`, and so need no check."""
    if isinstance(schema, bool):
        return _EVERY_TYPE if schema else frozenset()
    types = _declared_types(schema)
    if "anyOf" in schema:
        types &= {kind for member in schema["anyOf"] for kind in accepted_types(member)}
    for keyword in schema.keys() & _LIMITS.keys():
        if not (keyword in _OPEN_KEYWORDS and schema[keyword] in (True, {})):
            types -= _LIMITS[keyword]
    return types


def _declared_types(schema: Schema) -> frozenset[type]:
    if "type" not in schema:
        return _EVERY_TYPE
    names = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return frozenset(kind for name in names for kind in _PYTHON_TYPES.get(name, ()))


class PinCheck:
    """Checks values against one schema. It compiles the schema only when the type cannot decide."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._accepted = accepted_types(schema)
        self._inner_checks: dict[int, PinCheck] = {}

    def fits(self, value: Any) -> bool:
        return type(value) in self._accepted or bool(self._validator.is_valid(value))

    def fault(self, value: Any) -> Violation | None:
        """Returns the first way in which `value` does not fit, or None.

        The validator's own errors are not used. They quote the value, and under a union the
        validator collects every fault of a long array before it reports one.
        """
        if self.fits(value):
            return None
        for steps, schema, part in self._parts(value):
            if isinstance(schema, dict) and (fault := self._inner(schema).fault(part)):
                return Violation(pointer(steps) + fault.path, fault.message)
        return self._own_fault(value)

    @cached_property
    def _validator(self) -> Any:
        return _compile(self._schema)

    def _inner(self, schema: Schema) -> "PinCheck":
        if id(schema) not in self._inner_checks:
            self._inner_checks[id(schema)] = self._standalone(schema)
        return self._inner_checks[id(schema)]

    def _standalone(self, schema: Schema) -> "PinCheck":
        return PinCheck({**schema, "$defs": self._schema.get("$defs", {})})

    def _parts(self, value: Any) -> Iterator[tuple[list[object], Any, Any]]:
        """Yields each inner schema that must hold, with a path and the value found there."""
        schema = self._schema
        if "$ref" in schema:
            yield [], schema.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), value
        # When one member alone has the value's type, as in `Model | None`, that one was meant.
        meant = [member for member in _members(schema) if type(value) in _declared_types(member)]
        if len(meant) == 1:
            yield [], meant[0], value
        if isinstance(value, list):
            first = schema.get("prefixItems", [])
            for index, item in enumerate(value):
                yield [index], first[index] if index < len(first) else schema.get("items"), item
        elif isinstance(value, dict):
            others = None if "patternProperties" in schema else schema.get("additionalProperties")
            for key, item in value.items():
                yield [key], schema.get("properties", {}).get(key, others), item

    def _own_fault(self, value: Any) -> Violation:
        schema, kind = self._schema, json_type(value)
        forms = _members(schema) or [schema]
        if not any(type(value) in _declared_types(form) for form in forms):
            expected = " or ".join(dict.fromkeys(str(form["type"]) for form in forms))
            return Violation("", f"expected {expected}, got {kind}")
        for name in schema.get("required", ()) if isinstance(value, dict) else ():
            if name not in value:
                return Violation(pointer([name]), "Field required")
        if _members(schema):
            return Violation("", f"this {kind} fits no single one of the allowed forms")
        for keyword, limit in schema.items():
            if keyword in _LIMITS and not self._standalone({keyword: limit}).fits(value):
                return Violation("", f"does not satisfy {keyword}: {excerpt(json.dumps(limit))}")
        return Violation("", f"this {kind} does not fit the schema")


def _members(schema: Schema) -> list[Schema]:
    members = schema.get("anyOf") or schema.get("oneOf") or []
    return [member for member in members if isinstance(member, dict)]


def _compile(schema: Schema) -> Any:
    import jsonschema_rs  # It is imported late, because most workers never need it.

    try:
        return jsonschema_rs.Draft202012Validator(
            schema, validate_formats=False, retriever=_no_fetch
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = excerpt(str(error).partition("\n")[0])
        raise InvalidOutput(f"A pin's schema is not valid JSON Schema: {reason}") from None


def _no_fetch(uri: str) -> NoReturn:
    raise ValueError("a block's schema may not refer to another document")
