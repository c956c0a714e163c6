"""Reads a pin's declared type from its core schema, and tells how well a value matches it."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum
from numbers import Real
from typing import Any, NamedTuple
from uuid import UUID

from blockhost.sdk.values import scientific
from blockhost.sdk.values.core_schemas import Node, descendants, is_pydantics
from blockhost.sdk.values.json_text import MAX_DEPTH

ANY: Node = {"type": "any"}
ARRAYS = {"list", "set", "frozenset", "deque", "generator", "tuple", "named-tuple", "call"}
RECORDS = {"model", "dataclass", "typed-dict"}
UNIONS = {"union", "tagged-union"}

_FIELD_HOLDERS = {"model-fields", "dataclass-args", "typed-dict"}
_INNER_KEYS = {
    **dict.fromkeys(["function-before", "function-after", "function-wrap"], "schema"),
    **dict.fromkeys(["default", "json", "custom-error", "definitions"], "schema"),
    "json-or-python": "json_schema",
    "lax-or-strict": "lax_schema",
}
_SCALARS: dict[str, type] = {
    "none": type(None),
    "bool": bool,
    "int": int,
    "float": float,
    "decimal": Decimal,
    "complex": complex,
    "str": str,
    "bytes": bytes,
    "date": date,
    "time": time,
    "datetime": datetime,
    "timedelta": timedelta,
    "uuid": UUID,
}


class Match(IntEnum):
    NONE = 0
    LOOSE = 1
    """The value can stand in for the type, as a dict does for a model."""
    UNTYPED = 2
    SUBCLASS = 3
    EXACT = 4


class RecordField(NamedTuple):
    name: str
    schema: Node
    read_as: str
    sent_as: str | None
    """The field's key in JSON, or None if it is excluded."""
    required: bool


def fields_of(record: Node) -> list[RecordField]:
    """Returns the fields of a model, a dataclass or a TypedDict, with the computed ones."""
    holder = {} if record.get("root_model") else field_holder(record)
    fields = holder.get("fields", {})
    named = fields.items() if isinstance(fields, dict) else [(f["name"], f) for f in fields]
    found = []
    for name, field in named:
        read_as = alias if isinstance(alias := field.get("validation_alias"), str) else name
        key = field.get("serialization_alias", read_as if record["type"] == "typed-dict" else name)
        sent_as = None if field.get("serialization_exclude") else key
        required = field.get("required", True) and field["schema"]["type"] != "default"
        if not field.get("init_only"):
            found.append(RecordField(name, field["schema"], read_as, sent_as, required))
    for field in holder.get("computed_fields", ()):
        name = field["property_name"]
        found.append(RecordField(name, ANY, name, field.get("alias", name), False))
    return found


def field_holder(record: Node) -> Node:
    """Returns the node that lists a record's fields. A model's validators lie between the two."""
    while record["type"] not in _FIELD_HOLDERS and "schema" in record:
        record = record["schema"]
    return record


def items_of(array: Node) -> tuple[list[Node], Node]:
    """Returns the types of an array's first items, and the type of all the others."""
    if array["type"] == "call":  # This is a NamedTuple in older versions of pydantic.
        return [item["schema"] for item in array["arguments_schema"]["arguments_schema"]], ANY
    if array["type"] == "named-tuple":
        return [item["schema"] for item in array["fields"]], ANY
    items = array.get("items_schema", ANY)
    if not isinstance(items, list):
        return [], items
    repeated = array.get("variadic_item_index")
    return (items, ANY) if repeated is None else (items[:repeated], items[repeated])


def members_of(union: Node) -> list[Node]:
    choices = union["choices"]
    members = choices.values() if isinstance(choices, dict) else choices
    return [m[0] if isinstance(m, tuple) else m for m in members if not isinstance(m, str)]


def is_mapping(node: Node) -> bool:
    return node["type"] == "dict" or "keys_schema" in node


def is_instance(value: object, record: Node) -> bool:
    """Returns whether the value is of the record's class. A `Page` will do for a `Page[User]`."""
    return record["type"] != "typed-dict" and isinstance(
        value, record.get("generic_origin") or record["cls"]
    )


class DeclaredTypes:
    """The types in one core schema."""

    def __init__(self, schema: Node) -> None:
        self.definitions: list[Node] = schema.get("definitions", [])
        self._by_ref = {node["ref"]: node for node in descendants(schema) if "ref" in node}
        self._fields: dict[int, list[RecordField]] = {}

    def inside(self, node: Node) -> Node | None:
        """Returns the type that a validator, a default or a reference wraps, if this is one."""
        kind, rule = node["type"], node.get("serialization", {})
        inner: Node | None = None
        if kind == "definition-ref":
            inner = self._by_ref[node["schema_ref"]]
        elif kind == "chain":
            inner = node["steps"][-1]
        elif kind in _INNER_KEYS:
            inner = node[_INNER_KEYS[kind]]
        elif kind in ("any", "function-plain") and is_pydantics(rule.get("function")):
            inner = rule.get("schema")  # `SkipValidation` and `PlainValidator` keep the type here.
        return inner

    def unwrapped(self, node: Node) -> Node:
        while inner := self.inside(node):
            node = inner
        return node

    def parts(self, node: Node) -> list[Node]:
        """Returns the types directly inside a type, apart from the fields of a record."""
        if inner := self.inside(node):
            return [inner]
        if node["type"] == "nullable":
            return [node["schema"]]
        if node["type"] in UNIONS:
            return members_of(node)
        if node["type"] in ARRAYS:
            first, others = items_of(node)
            return [*first, others]
        return [node[key] for key in ("keys_schema", "values_schema") if key in node]

    def reachable(self, node: Node) -> Iterator[Node]:
        """Yields a type and all its `parts`, at any depth."""
        waiting, seen = [node], {id(node)}
        for found in waiting:
            yield found
            new = {id(part): part for part in self.parts(found) if id(part) not in seen}
            seen.update(new)
            waiting.extend(new.values())

    def fields(self, record: Node) -> list[RecordField]:
        if id(record) not in self._fields:
            self._fields[id(record)] = fields_of(record)
        return self._fields[id(record)]

    def best(self, members: list[Node], value: Any) -> int | None:
        """Returns the index of the member of a union that the value matches best, if any."""
        matching = [n for n, member in enumerate(members) if self.match(member, value, levels=0)]
        if len(matching) < 2:
            return matching[0] if matching else None

        def merit(index: int) -> tuple[Match, int]:
            # Of two bases the nearer wins, and of two models the one that knows more of the keys.
            node = self.unwrapped(members[index])
            known: Iterable[Any] = self.fields(node) if node["type"] in RECORDS else ()
            if isinstance(value, Mapping):
                known = [field for field in known if field.name in value or field.read_as in value]
            return self.match(node, value, MAX_DEPTH), len(list(known))

        return max(matching, key=merit)

    def match(self, node: Node, value: Any, levels: int) -> Match:
        """Returns how well the value matches, looking so many levels into its containers."""
        node = self.unwrapped(node)
        kind = node["type"]
        if kind == "nullable":
            return Match.EXACT if value is None else self.match(node["schema"], value, levels)
        if kind in UNIONS:
            return max(self.match(member, value, levels) for member in members_of(node))
        if kind in RECORDS:
            return self._match_record(node, value)
        if kind in ARRAYS or is_mapping(node):
            return self._match_container(node, value, levels)
        if kind == "literal":
            found = isinstance(value, str | int | None) and value in node["expected"]
            return Match.EXACT if found else Match.NONE if _is_plain(value) else Match.LOOSE
        cls = _SCALARS.get(kind) or node.get("cls")
        if not isinstance(cls, type):
            return Match.UNTYPED if kind == "any" else Match.LOOSE
        if isinstance(value, cls):
            return Match.EXACT if type(value) is cls else Match.SUBCLASS
        is_number = kind in ("int", "float", "decimal") and isinstance(value, Real | Decimal)
        return Match.LOOSE if is_number else Match.NONE

    def _match_container(self, node: Node, value: Any, levels: int) -> Match:
        wants_array = node["type"] in ARRAYS
        if scientific.is_table(value):
            return Match.LOOSE if wants_array else Match.UNTYPED
        pairs: Iterable[tuple[Node, Any]]
        if not wants_array:
            if not isinstance(value, Mapping):
                return Match.NONE
            pairs = ((node.get("values_schema", ANY), item) for item in value.values())
        elif isinstance(value, str | bytes | Mapping) or hasattr(value, "__pydantic_fields__"):
            return Match.NONE
        elif isinstance(value, list | tuple | set | frozenset):
            first, others = items_of(node)
            pairs = ((first[n] if n < len(first) else others, v) for n, v in enumerate(value))
        else:  # An iterator can be read only once.
            return Match.LOOSE if isinstance(value, Iterable) else Match.NONE
        matches = (self.match(inner, item, levels - 1) for inner, item in (pairs if levels else ()))
        return min(matches, default=Match.EXACT)

    def _match_record(self, node: Node, value: Any) -> Match:
        if is_instance(value, node):
            return Match.EXACT if type(value) is node["cls"] else Match.SUBCLASS
        if node.get("root_model"):
            return min(Match.LOOSE, self.match(node["schema"], value, levels=0))
        is_dict = isinstance(value, Mapping)
        if not is_dict and (_is_plain(value) or isinstance(value, list | set)):
            return Match.NONE
        known = 0
        for field in self.fields(node):
            keys = filter(None, (field.name, field.read_as, field.sent_as))
            key = next((k for k in keys if (k in value if is_dict else hasattr(value, k))), None)
            if key is None:
                if field.required and field.sent_as:
                    return Match.NONE
                continue
            known += 1
            tag = self.unwrapped(field.schema)
            if is_dict and tag["type"] == "literal" and not self.match(tag, value[key], 0):
                return Match.NONE
        is_exact = is_dict and node["type"] == "typed-dict" and known == len(value)
        return Match.EXACT if is_exact else Match.LOOSE


def _is_plain(value: object) -> bool:
    return isinstance(value, str | bytes | int | float | dict | list | None)
