"""Checks a plain value against a JSON Schema, without coercing or quoting the value."""

import copy
import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Set
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from blockhost.model.flatten import Schema, subschemas
from blockhost.model.text import excerpt
from blockhost.model.violations import Violation, pointer
from blockhost.sdk.errors import InvalidOutput
from blockhost.sdk.values.json_text import json_type

_PYTHON_TYPES: dict[str, set[type]] = {
    "string": {str},
    "integer": {int},
    "number": {int, float, Decimal},
    "boolean": {bool},
    "null": {type(None)},
    "array": {list},
    "object": {dict},
}
_EVERY_TYPE = frozenset[type]().union(*_PYTHON_TYPES.values())
# Each keyword that can reject a value, except `type` and `anyOf`, with the types it applies to.
_KEYWORDS: list[tuple[Set[type], str]] = [
    ({str}, "minLength maxLength pattern"),
    ({int, float, Decimal}, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
    ({list}, "items prefixItems minItems maxItems uniqueItems contains unevaluatedItems"),
    ({dict}, "properties patternProperties additionalProperties unevaluatedProperties"),
    ({dict}, "required propertyNames minProperties maxProperties"),
    ({dict}, "dependencies dependentRequired dependentSchemas"),
    (_EVERY_TYPE, "enum const allOf oneOf not if $ref $dynamicRef"),
]
_LIMITS = {keyword: types for types, keywords in _KEYWORDS for keyword in keywords.split()}
_OPEN_KEYWORDS = ("items", "additionalProperties")
# `PinCheck._parts` follows these keywords, in the schemas that pydantic generates.
_FOLLOWED = frozenset({"$ref", "items", "prefixItems", "properties", "additionalProperties"})


class Allowance(NamedTuple):
    """Names keywords on which pydantic and JSON Schema disagree, and gives pydantic's verdict."""

    keywords: Set[str] | None
    """The keywords that a value need not satisfy if `admits` it. None stands for all."""
    admits: Callable[[Any], bool]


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

    def __init__(self, schema: Schema, allowances: Mapping[str, Allowance] | None = None) -> None:
        """`allowances` apply to each part of a generated schema that has their name as a key."""
        self._schema = schema
        self._accepted = accepted_types(schema)
        self._allowances = allowances
        self._inner_checks: dict[object, PinCheck] = {}

    def fits(self, value: Any) -> bool:
        """Returns whether the value surely fits. Only `fault` takes the allowances into account."""
        if type(value) in self._accepted:
            return True
        validator = self._validator
        try:
            return validator is not None and bool(validator.is_valid(value))
        except ValueError:  # Older versions of the validator do not know decimals.
            return bool(validator.is_valid(_without_decimals(value)))

    def fault(self, value: Any) -> Violation | None:
        """Returns the first way in which `value` does not fit, or None.

        The validator's own errors are not used. They quote the value, and under a union the
        validator collects every fault of a long array before it reports one.
        """
        if self.fits(value):
            return None
        excused: set[str] = set()
        for allowance in self._own_allowances:
            if allowance.admits(value):
                if allowance.keywords is None:
                    return None
                excused |= allowance.keywords
        for steps, schema, part in self._parts(value):
            if isinstance(schema, dict) and (fault := self._inner(schema).fault(part)):
                return Violation(pointer(steps) + fault.path, fault.message)
        if fault := self._own_fault(value, excused):
            return fault
        if self._allowances is None:
            return Violation("", f"this {json_type(value)} does not fit the schema")
        return None

    @cached_property
    def _own_allowances(self) -> list[Allowance]:
        known = self._allowances or {}
        return [known[key] for key in self._schema if key in known]

    @cached_property
    def _validator(self) -> Any:
        """The compiled schema, or None if it has a pattern that only pydantic can read."""
        try:
            return _compile(self._schema)
        except InvalidOutput:
            if not self._allowances:
                raise
        rest = copy.deepcopy(self._schema)
        for node in subschemas(rest):
            if not self._allowances.keys().isdisjoint(node):
                node.pop("pattern", None)
        _compile(rest)
        return None

    def _inner(self, schema: Schema, key: object = None) -> "PinCheck":
        key = key or id(schema)
        if key not in self._inner_checks:
            whole = {**schema, "$defs": self._schema.get("$defs", {})}
            self._inner_checks[key] = PinCheck(whole, self._allowances)
        return self._inner_checks[key]

    def _parts(self, value: Any) -> Iterator[tuple[list[object], Any, Any]]:
        """Yields each inner schema that must hold, with a path and the value found there."""
        schema = self._schema
        if "$ref" in schema:
            yield [], schema.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), value
        # When one member alone has the value's type, as in `Model | None`, that one was meant.
        if len(meant := self._meant(value)) == 1:
            yield [], meant[0], value
        if isinstance(value, list):
            first = schema.get("prefixItems", [])
            for index, item in enumerate(value):
                yield [index], first[index] if index < len(first) else schema.get("items"), item
        elif isinstance(value, dict):
            others = None if "patternProperties" in schema else schema.get("additionalProperties")
            for key, item in value.items():
                yield [key], schema.get("properties", {}).get(key, others), item

    def _meant(self, value: Any) -> list[Schema]:
        """Returns the members of the union that the value could be, judging by its type and tag."""
        members = [member for member in _members(self._schema) if _has_type(value, member)]
        if len(members) > 1 and isinstance(value, dict):
            return [member for member in members if self._has_tag(value, member)] or members
        return members

    def _has_tag(self, value: dict[str, Any], member: Schema) -> bool:
        target = self._schema.get("$defs", {}).get(
            member.get("$ref", "").rpartition("/")[2], member
        )
        rules = target.get("properties", {}).items()
        tags = [(key, rule) for key, rule in rules if isinstance(rule, dict) and "const" in rule]
        return all(value.get(key, rule["const"]) == rule["const"] for key, rule in tags)

    def _own_fault(self, value: Any, excused: set[str]) -> Violation | None:
        schema, kind = self._schema, json_type(value)
        forms = _members(schema) or [schema]
        meant = self._meant(value)
        if len(meant) != 1 and any(not self._inner(m).fault(value) for m in _members(schema)):
            meant = meant[:1] or [{}]
        elif not any(_has_type(value, form) for form in forms):
            expected = " or ".join(dict.fromkeys(str(form["type"]) for form in forms))
            return Violation("", f"expected {expected}, got {kind}")
        for name in schema.get("required", ()) if isinstance(value, dict) else ():
            if name not in value:
                return Violation(pointer([name]), "Field required")
        if _members(schema) and len(meant) != 1:
            return Violation("", f"this {kind} fits no single one of the allowed forms")
        for keyword, limit in schema.items():
            if keyword in _LIMITS and keyword not in excused and not self._obeys(value, keyword):
                return Violation("", f"does not satisfy {keyword}: {excerpt(json.dumps(limit))}")
        return None

    def _obeys(self, value: Any, keyword: str) -> bool:
        schema = self._schema
        rule = {keyword: schema[keyword]}
        if keyword in _FOLLOWED and schema[keyword] is not False:
            if keyword != "additionalProperties" or "patternProperties" not in schema:
                return True
        elif keyword == "pattern" and self._validator is None and self._own_allowances:
            return not isinstance(value, str)  # Pydantic has already refused it.
        if keyword == "additionalProperties":
            for name in ("properties", "patternProperties"):
                rule[name] = dict.fromkeys(schema.get(name, ()), True)
        elif keyword == "items":
            rule["prefixItems"] = [True] * len(schema.get("prefixItems", ())) or [False]
        elif keyword == "propertyNames" and isinstance(value, dict) and rule[keyword] is not False:
            names = self._inner(schema[keyword]) if isinstance(schema[keyword], dict) else None
            return not (names and any(map(names.fault, value)))
        return self._inner(rule, keyword).fits(value)


def _has_type(value: Any, schema: Schema) -> bool:
    types = _declared_types(schema)
    is_whole = type(value) in (float, Decimal) and _without_decimals(value).is_integer()
    return type(value) in types or (is_whole and int in types)


def _without_decimals(value: Any) -> Any:
    """Returns the value with a float for each decimal, which is whole only if the decimal is."""
    if type(value) is Decimal:
        near = max(-sys.float_info.max, min(float(value), sys.float_info.max))
        if near.is_integer() and value != Decimal(near) and abs(near) < 2**52:
            return math.nextafter(near, math.inf if value > Decimal(near) else -math.inf)
        return near
    if type(value) is dict:
        return {key: _without_decimals(item) for key, item in value.items()}
    return [*map(_without_decimals, value)] if type(value) is list else value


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
