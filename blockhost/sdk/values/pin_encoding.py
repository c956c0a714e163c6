"""Makes a pin's values plain by its declared type, as pydantic does for the field of a model.

Pydantic cannot do all of this for us. A pin also takes a dict in place of a model, and it writes
decimals and times differently. So each type becomes a function here, and only models and
serializers are handed to pydantic. A type that needs no such care gets `Encoding.plain` itself.
"""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum, auto
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import SchemaSerializer

from blockhost.model.text import excerpt
from blockhost.sdk.values import scientific
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.core_schemas import (
    Node,
    core_schema_of,
    has_own_serializer,
    keeps_subclasses,
)
from blockhost.sdk.values.declared_types import (
    ANY,
    ARRAYS,
    RECORDS,
    UNIONS,
    DeclaredTypes,
    field_holder,
    is_instance,
    is_mapping,
    items_of,
    members_of,
)
from blockhost.sdk.values.encoding import (
    SAME_KEYS,
    Encoding,
    check_depth,
    dump,
    dump_model,
    is_model,
    model_serializer,
    overrides_dump,
    wire_serializer,
)
from blockhost.sdk.values.nested_subclasses import NestedSubclasses
from blockhost.sdk.values.not_encodable import NotEncodable, type_name
from blockhost.sdk.values.scientific import PlainArray

Encode = Callable[[Any, int], Any]
"""Takes a value and the depth at which it lies, and returns its plain form."""

_log = logging.getLogger("blockhost")
_SCALARS = frozenset({str, int, float, bool, type(None)})
_SIMPLE = _SCALARS | {dict, list, PlainArray}
_MAX_WARNINGS = 100


class Rules(Enum):
    DECLARED = auto()
    """Serializers run, and undeclared fields are dropped."""
    AS_GIVEN = auto()
    """For a dict that stands in for a model. It is already in its JSON form."""
    NARROWED = auto()
    """For an object of an unrelated class. Undeclared fields are dropped at every level."""


@dataclasses.dataclass
class PinType:
    """The declared type of one pin."""

    name: str
    schema: Node
    types: DeclaredTypes
    output: Node
    """The core schema of the `Output` that declares the pin."""
    rules: Rules
    warned: set[str] = dataclasses.field(default_factory=set)


class PinEncoding:
    """Builds the function that encodes one pin.

    With `with_pandas`, a Series or a DataFrame becomes an array wherever one is declared. That
    takes a closer look at every list, which is spared to a worker that has not imported pandas.
    """

    def __init__(self, pin: PinType, encoding: Encoding, with_pandas: bool) -> None:
        self._pin = pin
        self._types = pin.types
        self._encoding = encoding
        self._plain: Encode = encoding.plain
        self._with_pandas = with_pandas
        self._built: dict[tuple[int, Rules], Encode] = {}
        self.changes_scalars = self._needs_care(pin.schema)
        self.encode = self._of(pin.schema, pin.rules)

    def _of(self, node: Node, rules: Rules) -> Encode:
        key = (id(node), rules)
        if key not in self._built:
            # A recursive type finds this entry, which leads to the finished function.
            self._built[key] = lambda value, depth: self._built[key](value, depth)
            self._built[key] = self._build(node, rules)
        return self._built[key]

    def _needs_care(self, node: Node) -> bool:
        parts = self._types.reachable(node)
        return any(part["type"] in RECORDS or self._is_for_pydantic(part) for part in parts)

    def _is_for_pydantic(self, node: Node) -> bool:
        kind, config = node["type"], self._pin.output.get("config", {})
        if kind == "enum" and any(type(m.value) not in _SCALARS for m in node["members"]):
            return True  # The schema lists such values as pydantic writes them.
        if kind == "fraction":
            return True
        if kind in ("timedelta", "datetime", "date", "time"):
            own = config.get("ser_json_timedelta") if kind == "timedelta" else None
            if config.get("ser_json_temporal", own) not in (None, "iso8601"):
                return True
        return kind not in RECORDS and has_own_serializer(node)

    def _build(self, node: Node, rules: Rules) -> Encode:
        kind = node["type"]
        has_arrays = (part["type"] in ARRAYS for part in self._types.reachable(node))
        if keeps_subclasses(node) or not (
            self._needs_care(node) or (self._with_pandas and any(has_arrays))
        ):
            return self._plain
        if rules is Rules.DECLARED and self._is_for_pydantic(node):
            return self._serializer(node)
        if inner := self._types.inside(node):
            return self._of(inner, rules)
        if kind == "nullable":
            present = self._of(node["schema"], rules)
            return lambda value, depth: None if value is None else present(value, depth)
        if kind in UNIONS:
            return self._union(members_of(node), rules)
        if kind in ARRAYS:
            return self._array(node, rules)
        if kind in RECORDS:
            return self._record(node, rules)
        return self._mapping(node, rules) if is_mapping(node) else self._plain

    def _serializer(self, node: Node) -> Encode:
        by_pydantic = self._by_pydantic(node)
        takes_text = bool(self._types.match(node, "", levels=0))
        is_number = bool(self._types.match(node, 0, levels=0))
        is_choice = self._types.unwrapped(node)["type"] == "literal"

        def encode(value: Any, depth: int) -> Any:
            if type(value) is str and not (takes_text or is_number or is_choice):
                return value  # The block has already written its date or its bytes as text.
            return by_pydantic(value, depth)

        return encode

    def _by_pydantic(self, node: Node) -> Encode:
        """Has pydantic write a value as the one field of an `Output`.

        A method marked `field_serializer` needs that instance as its `self`.
        """
        name, output = self._pin.name, self._pin.output

        @cache
        def serializer() -> SchemaSerializer:
            field = {"type": "model-field", "schema": node}
            fields = {"type": "model-fields", "fields": {name: field}}
            config = {**output.get("config", {}), "extra_fields_behavior": "ignore"}
            model = {"type": "model", "cls": output["cls"], "schema": fields, "config": config}
            whole = {"type": "definitions", "schema": model, "definitions": self._types.definitions}
            return wire_serializer(whole, self._with_pandas)

        defaults = cache(lambda: vars(output["cls"].model_construct()))

        def encode(value: Any, depth: int) -> Any:
            holder = object.__new__(output["cls"])
            holder.__dict__.update(defaults(), **{name: value})
            return self._plain(dump(serializer(), holder, "the value")[name], depth)

        return encode

    def _union(self, members: list[Node], rules: Rules) -> Encode:
        encoders = [self._of(member, rules) for member in members]
        # Most values are of a member's very class, and need no comparison of the members.
        classes = [self._types.unwrapped(member).get("cls") for member in members]
        by_class = dict(zip(classes[::-1], encoders[::-1], strict=True))

        def encode(value: Any, depth: int) -> Any:
            if encoder := by_class.get(type(value)):
                return encoder(value, depth)
            index = self._types.best(members, value)
            return self._plain(value, depth) if index is None else encoders[index](value, depth)

        return encode

    def _array(self, node: Node, rules: Rules) -> Encode:
        first_types, item_type = items_of(node)
        first, others = [self._of(item, rules) for item in first_types], self._of(item_type, rules)
        needs_care = self._needs_care(node)
        is_flat = all(encoder == self._plain for encoder in [*first, others])
        rows_are_arrays = self._types.unwrapped(item_type)["type"] in ARRAYS

        def encode(value: Any, depth: int) -> Any:
            if type(value) is not list:
                if scientific.is_table(value):
                    table = self._declared_columns(value, item_type)
                    value = scientific.table_rows(table, rows_are_arrays)
                value = self._opened(value)
                if type(value) is PlainArray and needs_care:
                    value = value.items
            if is_flat or type(value) is not list:
                return self._plain(value, depth)
            check_depth(depth + 1)
            result: list[Any] = []
            try:
                for encoder, item in zip(first, value, strict=False):
                    result.append(encoder(item, depth + 1))
                for item in value[len(first) :]:
                    result.append(others(item, depth + 1))
            except NotEncodable as error:
                error.segments.appendleft(len(result))
                raise
            return result

        return encode

    def _declared_columns(self, table: Any, row: Node) -> Any:
        """Returns a DataFrame without the columns that the type of its rows does not declare."""
        if any(keeps_subclasses(n) or has_own_serializer(n) for n in self._types.reachable(row)):
            return table
        row = self._types.unwrapped(row)
        is_closed = row["type"] in RECORDS and not _allows_extras(row)
        fields = self._types.fields(row) if is_closed and table.ndim == 2 else []
        if not fields:
            return table
        sent = {key for f in fields if f.sent_as for key in (f.name, f.read_as, f.sent_as)}
        self._warn(table, row, [name for name in table.columns if name not in sent])
        return table.loc[:, [name in sent for name in table.columns]]

    def _mapping(self, node: Node, rules: Rules) -> Encode:
        keys, values = (self._of(node.get(k, ANY), rules) for k in ("keys_schema", "values_schema"))

        def encode(value: Any, depth: int) -> Any:
            value = self._opened(value)
            if type(value) is not dict:
                return self._plain(value, depth)
            if keys == self._plain:
                return self._entries(value, {}, values, depth)
            rekeyed = {self._encoding.key(keys(key, depth)): item for key, item in value.items()}
            if len(rekeyed) != len(value):
                raise NotEncodable(SAME_KEYS)
            return self._entries(rekeyed, {}, values, depth)

        return encode

    def _entries(
        self, entries: dict[Any, Any], by_key: Mapping[str, Encode], others: Encode, depth: int
    ) -> dict[str, Any]:
        check_depth(depth + 1)
        result = {}
        for key, item in entries.items():
            if type(key) is not str:
                key = self._encoding.key(key)
            try:
                result[key] = by_key.get(key, others)(item, depth + 1)
            except NotEncodable as error:
                error.segments.appendleft(key)
                raise
        if len(result) != len(entries):
            raise NotEncodable(SAME_KEYS)
        return result

    def _opened(self, value: Any) -> Any:
        """Returns a container as a dict or a list, with its contents as they are."""
        while type(value) not in _SIMPLE and type(value) is not Decimal:
            value = self._encoding.simplify(value)
        return value

    def _record(self, node: Node, rules: Rules) -> Encode:
        if node.get("cls") is BaseModel:  # This declares any model, not one without fields.
            return self._plain
        if node["type"] == "typed-dict":
            own = self._own_fields(node, rules)
            stand_in = self._stand_in(node, rules)
            if rules is not Rules.DECLARED:
                return stand_in
            return lambda value, depth: (
                own(value, depth)
                if isinstance(value, Mapping) and self._types.match(node, value, 0)
                else stand_in(value, depth)
            )
        stand_in = self._stand_in(node, rules)
        is_pydantics = node["type"] == "model" or "__pydantic_serializer__" in vars(node["cls"])
        own = self._model(node) if is_pydantics else self._own_fields(node, Rules.DECLARED)
        cls = node["cls"]

        def encode(value: Any, depth: int) -> Any:
            kind = type(value)
            is_own = kind is cls or (kind is not dict and is_instance(value, node))
            return own(value, depth) if is_own else stand_in(value, depth)

        return encode

    def _model(self, node: Node) -> Encode:
        if node["type"] == "dataclass" and "generic_origin" in node:
            return self._by_pydantic(node)  # Its class does not know the type arguments.
        cls = node["cls"]
        declared = {field.name for field in self._types.fields(node)}
        nested = NestedSubclasses(self._types, node)

        @cache
        def serializer() -> SchemaSerializer | None:
            return None if overrides_dump(cls) else model_serializer(cls, self._with_pandas)

        def encode(value: Any, depth: int) -> Any:
            kind = type(value)
            if kind is cls:
                dumped = dump(serializer(), value, cls.__name__)
            elif type(dumped := dump_model(value, cls)) is dict and is_model(value):
                keys = [key for name, key in _keys_by_name(kind).items() if name not in declared]
                keys += getattr(value, "__pydantic_extra__", None) or ()
                if overrides_dump(kind) and not _allows_extras(node):
                    # A class that overrides `model_dump` has written its own fields too.
                    dumped = {key: item for key, item in dumped.items() if key not in keys}
                self._warn(value, node, [key for key in keys if key not in dumped])
            if next(nested.turns) and not overrides_dump(kind):
                self._warn_of_nested(nested.find(value))
            return self._plain(dumped, depth)

        return encode

    def _warn_of_nested(self, found: Iterable[tuple[Any, Node]]) -> None:
        for value, base in found:
            known = {field.name for field in self._types.fields(base)}
            self._warn(value, base, [n for n in _field_names(type(value)) if n not in known])

    def _own_fields(self, node: Node, rules: Rules) -> Encode:
        """Encodes a TypedDict, or a dataclass that is not pydantic's."""
        fields = self._types.fields(node)
        has_methods = any(_has_method_serializer(field.schema) for field in fields)
        if has_methods or has_own_serializer(node) or field_holder(node).get("computed_fields"):
            return self._by_pydantic(node)
        sent_as: dict[str, str | None] = {f.sent_as: f.sent_as for f in fields if f.sent_as}
        sent_as |= {field.read_as: field.sent_as for field in fields}
        sent_as |= {field.name: field.sent_as for field in fields}
        encoders = {f.sent_as: self._of(f.schema, rules) for f in fields if f.sent_as}
        is_open = node["type"] == "typed-dict" and _allows_extras(node)

        def encode(value: Any, depth: int) -> Any:
            given = self._opened(value) if not is_model(value) else vars(value)
            if not (is_open or given.keys() <= sent_as.keys()):
                self._warn(value, node, [key for key in given if key not in sent_as])
            named = ((sent_as.get(k, k if is_open else None), item) for k, item in given.items())
            entries = {key: item for key, item in named if key is not None}
            return self._entries(entries, encoders, self._plain, depth)

        return encode

    def _stand_in(self, node: Node, rules: Rules) -> Encode:
        """Encodes a dict, or an object of another class, that was yielded in place of a record."""
        if node.get("root_model"):
            return self._of(node["schema"], Rules.AS_GIVEN if rules is Rules.DECLARED else rules)
        fields = self._types.fields(node)
        is_open = _allows_extras(node) or has_own_serializer(node)

        @cache
        def encoders(rules: Rules) -> dict[str, Encode]:
            keys = ((key, f) for f in fields for key in (f.name, f.read_as, f.sent_as) if key)
            return {key: self._of(field.schema, rules) for key, field in keys}

        sent = {key for f in fields if f.sent_as for key in (f.name, f.read_as, f.sent_as)}

        @cache
        def is_flat() -> bool:
            return all(encoder == self._plain for encoder in encoders(Rules.AS_GIVEN).values())

        def encode(value: Any, depth: int) -> Any:
            if type(value) is dict and rules is not Rules.NARROWED and is_flat():
                return self._plain(value, depth)
            given = self._opened(value)
            if type(given) is not dict:
                return self._plain(given, depth)
            is_dict = isinstance(value, Mapping) and rules is not Rules.NARROWED
            if is_dict or is_open or not self._types.match(node, given, 0):
                return self._entries(given, encoders(Rules.AS_GIVEN), self._plain, depth)
            self._warn(value, node, [key for key in given if key not in sent])
            kept = {key: item for key, item in given.items() if key in sent}
            return self._entries(kept, encoders(Rules.NARROWED), self._plain, depth)

        return encode

    def _warn(self, value: object, node: Node, dropped: list[Any]) -> None:
        """Logs, once for each pair of types, that fields were left out."""
        declared = getattr(node.get("cls"), "__name__", "the TypedDict")
        pair, warned = f"{type_name(type(value))} {declared}", self._pin.warned
        if dropped and pair not in warned and len(warned) < _MAX_WARNINGS:
            warned.add(pair)
            _log.warning(
                'pin "%s" left out %s of a %s, which %s does not declare. '
                "To send such fields, declare SerializeAsAny[%s]",
                self._pin.name,
                excerpt(", ".join(map(str, dropped))),
                type(value).__name__,
                declared,
                declared,
            )


def pin_types(schema_class: type, rules: Rules) -> dict[str, PinType]:
    """Returns the type of each pin, by the name under which it is yielded."""
    schema = core_schema_of(schema_class)
    types = DeclaredTypes(schema)
    output = types.unwrapped(schema)
    return {
        field.read_as: PinType(field.name, field.schema, types, output, rules)
        for field in (types.fields(output) if output["type"] == "model" else ())
    }


def _allows_extras(record: Node) -> bool:
    config = record.get("config", {})
    return "allow" in (record.get("extra_behavior"), config.get("extra_fields_behavior"))


def _has_method_serializer(node: Node) -> bool:
    inner = node["schema"] if node["type"] == "default" else node
    return any(n.get("serialization", {}).get("is_field_serializer") for n in (node, inner))


def _field_names(record: type) -> list[str]:
    if hasattr(record, "__pydantic_fields__"):
        return list(_keys_by_name(record))
    return [field.name for field in dataclasses.fields(record)]


@class_cache
def _keys_by_name(model: Any) -> dict[str, str]:
    fields = {**model.__pydantic_fields__, **getattr(model, "__pydantic_computed_fields__", {})}
    return {
        name: getattr(field, "serialization_alias", None) or field.alias or name
        for name, field in fields.items()
        if not getattr(field, "exclude", False)
    }
