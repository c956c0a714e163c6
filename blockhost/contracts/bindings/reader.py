"""Reads JSON Schemas into the type model. The host checks the rules that a type cannot express."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from blockhost.contracts.bindings.model import (
    ANY,
    Binding,
    Declared,
    Enum,
    Field,
    List,
    Map,
    Model,
    Nullable,
    Place,
    Scalar,
    Struct,
    Tuple,
    Type,
    Union,
)
from blockhost.contracts.export import Contract, Credential
from blockhost.contracts.shapes import KINDS, Schema, Shape, canonical, kind_of, shapes_of
from blockhost.model.digest import schema_digest
from blockhost.model.files import FORMAT as FILE_FORMAT
from blockhost.model.flatten import references

_Declared = TypeVar("_Declared", bound=Declared)
_LOWER_LIMITS = ("minimum", "exclusiveMinimum")
_UPPER_LIMITS = ("maximum", "exclusiveMaximum")
_MAX_SHOWN_DEFAULT = 60


def read_model(blocks: list[Contract], *, bytes_differ_by_side: bool = False) -> Model:
    """Returns the types of the blocks.

    Blocks that use the same model or enum share its type, so that the output of one can be the
    input of another.
    """
    shared = _Shared(bytes_differ_by_side)
    for _ in range(2):  # The first pass only learns which enums have a class.
        shared.declared.clear()
        bindings = [_bind(block, shared) for block in blocks]
    return Model(bindings, list(shared.declared.values()), shared.has_files)


@dataclass
class _Shared:
    bytes_differ_by_side: bool
    declared: dict[object, Declared] = field(default_factory=dict)
    enum_classes: set[object] = field(default_factory=set)
    has_files: bool = False


def _bind(block: Contract, shared: _Shared) -> Binding:
    inputs = _Reader(block.input_schema, shared).input(block)
    if block.block_type != "STANDARD":
        return Binding(block, inputs, None)
    return Binding(block, inputs, _Reader(block.output_schema, shared).pins(block))


class _Reader:
    def __init__(self, root: dict[str, Any], shared: _Shared) -> None:
        self._root, self._shared = root, shared
        self._open_structs: set[Struct] = set()

    def input(self, block: Contract) -> Struct:
        shape, credentials = Shape("object", self._root), block.references
        struct = Struct(place=Place(block.name, "Input"))
        for name, schema in shape.fields.items():
            if name in credentials:
                struct.fields.append(_credential(credentials[name], schema))
            else:
                found = self._field(name, schema, name in shape.required, struct.place)
                struct.fields.append(replace(found, null_is_default=True))
        struct.extras = self._extras(shape, struct.place)
        return struct

    def pins(self, block: Contract) -> list[Field]:
        place = Place(block.name, "Output")
        return [self._field(name, schema, True, place) for name, schema in block.pins.items()]

    def _field(self, name: str, schema: Schema, required: bool, place: Place) -> Field:
        rules = schema if isinstance(schema, dict) else {}
        found = self._type(schema, _at(place, name), ())
        null_is_default = "default" in rules and rules["default"] is None
        return Field(name, found, _describe(rules, required), required, null_is_default)

    def _type(self, schema: Schema, place: Place, outer: tuple[int, ...]) -> Type:
        """Returns the type of a schema.

        `outer` holds the ids of the schemas that enclose it, up to the nearest struct.
        """
        shapes = shapes_of(schema, self._root)
        kinds = {shape.kind for shape in shapes if shape.values is None and not shape.is_model}
        # Only a struct can refer to itself, so a recursive alias loses its type further down.
        if not shapes or kinds.issuperset(KINDS) or id(schema) in outer:
            return ANY
        solid = [shape for shape in shapes if shape.kind != "null"]
        members: list[Type] = []
        for shape in solid:
            spot = _at(place, _role(shape)) if len(solid) > 1 else place
            member = self._member(shape, spot, (*outer, id(schema)))
            # A field's description replaces that of a model or enum that is written into it.
            if isinstance(member, Declared) and (outer or shape.rules is not schema):
                member.description = member.description or _text(shape.rules, "description")
            if member not in members:
                members.append(member)
        if not members:
            return Scalar("null")
        whole = members[0] if len(members) == 1 else self._add(Union(place=place, members=members))
        return Nullable(whole) if len(solid) < len(shapes) else whole

    def _member(self, shape: Shape, place: Place, outer: tuple[int, ...]) -> Type:
        if shape.is_model:
            return self._struct(shape, place)
        if shape.kind == "object":
            return self._map(shape, place, outer)
        if shape.kind == "array":
            return self._array(shape, place, outer)
        if shape.values is not None:
            return self._enum(shape, place)
        if shape.kind == "string" and shape.rules.get("format") == FILE_FORMAT:
            self._shared.has_files = True
            return Scalar("file")
        return Scalar(shape.kind, _magnitude(shape.rules) if shape.kind == "integer" else None)

    def _enum(self, shape: Shape, place: Place) -> Enum:
        values = tuple(dict.fromkeys(shape.values or ()))
        if shape.kind == "integer":
            values = tuple(map(int, values))
        title = _text(shape.rules, "title")
        key: object = (title, canonical(values))
        # A Literal takes its title from its field, so a different title means an Enum class.
        is_whole = len({*map(kind_of, shape.rules.get("enum", ()))} - {"null"}) <= 1
        if title and is_whole and _letters(title) != _letters(place.steps[-1]):
            self._shared.enum_classes.add(key)
        if key not in self._shared.enum_classes:
            title, key = "", (place.block, place.owner, place.steps, canonical(values))
        return self._add(Enum(place=place, title=title, kind=shape.kind, values=values), key)

    def _array(self, shape: Shape, place: Place, outer: tuple[int, ...]) -> Type:
        leading = shape.rules.get("prefixItems")
        if not leading:
            return List(self._type(shape.rules.get("items", True), _at(place, "Item"), outer))
        if not shape.rules.get("minItems") == shape.rules.get("maxItems") == len(leading):
            return List(ANY)
        items = [self._type(item, _at(place, f"Item{n}"), outer) for n, item in enumerate(leading)]
        return self._add(Tuple(place=place, items=items))

    def _map(self, shape: Shape, place: Place, outer: tuple[int, ...]) -> Map:
        values = list(shape.rules.get("patternProperties", {}).values())
        if shape.rules.get("additionalProperties", False) is not False:
            values.append(shape.rules["additionalProperties"])
        keys = shapes_of(shape.rules.get("propertyNames", True), self._root)
        listed = len(keys) == 1 and keys[0].kind == "string" and keys[0].values
        return Map(
            self._enum(keys[0], _at(place, "Key")) if listed else None,
            self._type(values[0], _at(place, "Value"), outer) if len(values) == 1 else ANY,
        )

    def _struct(self, shape: Shape, place: Place) -> Struct:
        title = _text(shape.rules, "title")
        struct = self._add(Struct(place=place, title=title), self._identity(shape, place.side))
        if struct in self._open_structs:
            struct.recursive = True
        elif not struct.fields:
            self._open_structs.add(struct)
            inside = replace(struct.place, owner=struct, steps=())
            struct.fields = [
                self._field(name, schema, name in shape.required, inside)
                for name, schema in shape.fields.items()
            ]
            struct.extras = struct.extras or self._extras(shape, inside)
            self._open_structs.remove(struct)
        return struct

    def _extras(self, shape: Shape, place: Place) -> Type | None:
        schema = shape.rules.get("additionalProperties", False)
        return None if schema is False else self._type(schema, _at(place, "Extra"), ())

    def _identity(self, shape: Shape, side: str) -> object:
        """Returns a key that is equal for two copies of one model, whichever fields hold them."""
        essence = {
            "properties": dict(shape.fields),
            "required": sorted(shape.required),
            "additionalProperties": shape.rules.get("additionalProperties", False),
        }
        essence["$defs"] = self._definitions_used(essence)
        is_split = self._shared.bytes_differ_by_side and '"base64"' in canonical(essence)
        own_side = side if is_split else ""
        # The digest ignores defaults, but they decide what null means, and the comments name them.
        defaults = [_describe(part, False) for part in shape.fields.values() if type(part) is dict]
        return _text(shape.rules, "title"), schema_digest(essence, {}), own_side, *defaults

    def _definitions_used(self, schema: dict[str, Any]) -> dict[str, Any]:
        used: dict[str, Any] = {}
        waiting = references(schema)
        while waiting:
            name = waiting.pop().removeprefix("#/$defs/")
            if name not in used and isinstance(self._root.get("$defs", {}).get(name), dict):
                used[name] = self._root["$defs"][name]
                waiting |= references(used[name])
        return used

    def _add(self, new: _Declared, key: object = None) -> _Declared:
        """Adds the type and returns it, or returns the one that already has this key."""
        return cast(_Declared, self._shared.declared.setdefault(key or new, new))


def _at(place: Place, step: str) -> Place:
    return replace(place, steps=(*place.steps, step))


def _role(shape: Shape) -> str:
    return {"array": "List", "object": "Map"}.get(shape.kind, shape.kind.title())


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _text(rules: Mapping[str, Any], key: str) -> str:
    return str(rules.get(key, ""))


def _magnitude(rules: Mapping[str, Any]) -> int | None:
    sides = [
        [rules[key] for key in keys if key in rules] for keys in (_LOWER_LIMITS, _UPPER_LIMITS)
    ]
    return max(int(abs(side[0])) for side in sides) if all(sides) else None


def _describe(rules: Mapping[str, Any], required: bool) -> str:
    notes = []
    if rules.get("format") not in (None, "binary", FILE_FORMAT):
        notes.append(f"Format: {rules['format']}.")
    default = rules.get("default")
    is_secret = rules.get("secret") or rules.get("writeOnly")
    if not required and default not in (None, "", [], {}) and not is_secret:
        shown = canonical(default)
        notes += [f"Default: {shown}."] if len(shown) <= _MAX_SHOWN_DEFAULT else []
    return "\n".join(filter(None, [_text(rules, "description").strip(), " ".join(notes)]))


def _credential(credential: Credential, schema: Schema) -> Field:
    lists = {
        "Providers": credential.providers,
        "Types": credential.types,
        "Scopes": credential.scopes,
    }
    notes = " ".join(f"{label}: {', '.join(names)}." for label, names in lists.items() if names)
    own = _text(schema, "description") if isinstance(schema, dict) else ""
    description = f"{own.strip()}\n{notes}".strip()
    return Field(credential.name, Scalar("vault id"), description, credential.required, True)
