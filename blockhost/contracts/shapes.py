"""Reads a JSON Schema as a list of plain alternatives. The diff and the bindings build on it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

Schema = dict[str, Any] | bool

KINDS = ("null", "boolean", "number", "string", "array", "object")
SCALAR_RULES = frozenset({
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength",
    "maxLength", "pattern",
})  # fmt: skip
_ARRAY_RULES = frozenset(["items", "prefixItems", "minItems", "maxItems", "uniqueItems"])
_FIELD_RULES = frozenset(["properties", "additionalProperties", "patternProperties"])
_OBJECT_RULES = _FIELD_RULES | {"required", "propertyNames", "minProperties", "maxProperties"}
# The meaning of these keywords depends on every keyword beside them.
UNEVALUATED = frozenset({"unevaluatedItems", "unevaluatedProperties"})
# These keywords are compared only for equality, and are never interpreted.
OPAQUE_RULES = UNEVALUATED | frozenset({
    "not", "if", "then", "else", "contains", "minContains", "maxContains", "dependentRequired",
    "dependentSchemas", "$dynamicRef", "$ref", "allOf", "anyOf", "oneOf",
})  # fmt: skip
RULES = frozenset({"type", "enum", "const", "format", "contentEncoding", "contentSchema"}).union(
    SCALAR_RULES, _ARRAY_RULES, _OBJECT_RULES, OPAQUE_RULES
)


@dataclass(frozen=True)
class Shape:
    """The values of one kind that pass some rules."""

    kind: str
    """One of KINDS, "integer" or "bytes"."""
    rules: Mapping[str, Any]
    """The schema's keywords. One of OPAQUE_RULES is here only if it could not be resolved."""
    values: tuple[Any, ...] | None = None
    """Set when the schema lists its values."""
    tag: str = ""
    """The field that tells the members of a tagged union apart."""

    @property
    def fields(self) -> Mapping[str, Schema]:
        fields: Mapping[str, Schema] = self.rules.get("properties", {})
        return fields

    @property
    def required(self) -> set[str]:
        return {*self.rules.get("required", ()), *([self.tag] if self.tag else ())}

    @property
    def is_model(self) -> bool:
        """An object with declared fields, as opposed to a map."""
        return self.kind == "object" and "properties" in self.rules


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def kind_of(value: Any) -> str:
    if type(value) is int or (type(value) is float and value.is_integer()):
        return "integer"
    kinds = {bool: "boolean", float: "number", str: "string", list: "array", dict: "object"}
    return kinds.get(type(value), "null")


def admits_anything(schema: Schema) -> bool:
    return schema if isinstance(schema, bool) else RULES.isdisjoint(schema)


def shapes_of(
    schema: Schema, root: Mapping[str, Any], following: tuple[str, ...] = ()
) -> list[Shape]:
    """Returns the schema's alternatives: a value fits the schema if it fits one of them.

    `root` holds the `$defs`.
    """
    if isinstance(schema, bool):
        return [Shape(kind, {}) for kind in KINDS] if schema else []
    for key in ("$ref", "allOf", "anyOf", "oneOf"):
        if key in schema and (found := _resolve(schema, key, root, following)) is not None:
            return found
    declared = schema.get("type", KINDS)
    kinds = [declared] if isinstance(declared, str) else list(declared)
    if "const" in schema or "enum" in schema:
        return _listed(schema, kinds)
    is_bytes = schema.get("contentEncoding") == "base64"
    return [Shape("bytes" if kind == "string" and is_bytes else kind, schema) for kind in kinds]


def _listed(schema: dict[str, Any], kinds: list[str]) -> list[Shape]:
    values = schema.get("enum", [schema.get("const")])
    if "const" in schema:
        values = [value for value in values if same_value(value, schema["const"])]
    by_kind: dict[str, list[Any]] = {}
    for value in values:
        kind = kind_of(value)
        if kind in kinds or (kind == "integer" and "number" in kinds):
            by_kind.setdefault(kind, []).append(value)
    return [Shape(kind, schema, tuple(listed)) for kind, listed in by_kind.items()]


def same_value(one: Any, other: Any) -> bool:
    """Compares two values as JSON does: 1 equals 1.0, and does not equal true."""
    if kind_of(one) != kind_of(other):
        return False
    if isinstance(one, list):
        return len(one) == len(other) and all(map(same_value, one, other))
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same_value(one[key], other[key]) for key in one)
    return bool(one == other)


def _resolve(
    schema: dict[str, Any], key: str, root: Mapping[str, Any], following: tuple[str, ...]
) -> list[Shape] | None:
    """Returns the shapes of the members under `key`, merged with the keywords beside `key`."""
    members = schema[key]
    if key == "$ref":
        name = members.removeprefix("#/$defs/")
        if name in following or name not in root.get("$defs", {}):
            return None
        members, following = [root["$defs"][name]], (*following, name)
    elif key == "allOf" and len(members) != 1:
        return None
    beside = {name: value for name, value in schema.items() if name != key}
    members = [{} if member is True else member for member in members if member is not False]
    if any(_clash(beside, member) for member in members):
        return None
    if key in ("anyOf", "oneOf"):  # These words are about the whole union, not about a member.
        beside = {name: value for name, value in beside.items() if name in RULES}
    groups = [shapes_of(beside | member, root, following) for member in members]
    shapes = [shape for group in groups for shape in group]
    if key != "oneOf":
        return shapes
    tag = schema.get("discriminator")
    if isinstance(tag, dict) and isinstance(name := tag.get("propertyName"), str):
        return [replace(shape, tag=shape.tag or name) for shape in shapes]
    if _overlap(groups):  # A value that fits two members is refused, so the rule must stay.
        return [replace(shape, rules={**shape.rules, key: schema[key]}) for shape in shapes]
    return shapes


def _clash(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Returns whether merging two schemas' keywords would change what either means."""
    if any(not same_value(one[key], other[key]) for key in RULES.intersection(one, other)):
        return True
    return not UNEVALUATED.isdisjoint({*one, *other}) or any(
        not group.isdisjoint(one) and not group.isdisjoint(other)
        for group in (_FIELD_RULES, frozenset({"items", "prefixItems"}), OPAQUE_RULES)
    )


def _overlap(groups: Iterable[list[Shape]]) -> bool:
    wire_kind = {"integer": "number", "bytes": "string"}
    kinds = [{wire_kind.get(shape.kind, shape.kind) for shape in group} for group in groups]
    return any(one & other for one, other in combinations(kinds, 2))
