"""Builds the JSON Schemas that callers see, which describe values in their JSON form."""

import copy
import json
from enum import Flag
from math import ceil
from typing import Any

from pydantic import PydanticInvalidForJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import PydanticSerializationError, core_schema

from blockhost.model.flatten import Schema, flatten, subschemas
from blockhost.sdk.values import scientific
from blockhost.sdk.values.core_schemas import (
    Node,
    core_schema_of,
    has_own_serializer,
    is_generic_secret,
    map_children,
)
from blockhost.sdk.values.encoding import Encoding
from blockhost.sdk.values.not_encodable import NotEncodable
from blockhost.sdk.values.schema_class import SchemaClass

# The combinations of more flags than this are too many to list.
_MAX_LISTED_FLAGS = 8


def input_schema(schema_class: SchemaClass) -> Schema:
    """Returns the schema of what a caller may send."""
    schema = copy.deepcopy(schema_class.jsonschema())
    if schema_class.model_config.get("extra") != "allow":
        schema["additionalProperties"] = False
    return schema


def output_schema(schema_class: SchemaClass) -> Schema:
    """Returns the schema of each pin's values after they have been encoded."""
    return generated_pins(schema_class, WireGenerator()) or copy.deepcopy(schema_class.jsonschema())


def generated_pins(schema_class: SchemaClass, generator: "WireGenerator") -> Schema | None:
    """Returns the schema of the encoded pins, or None if only `jsonschema()` can describe them."""
    if schema_class._overrides("jsonschema") or schema_class._overrides("model_json_schema"):
        return None
    pins: Any = _as_bare_values(core_schema_of(schema_class), schema_class)
    try:
        return flatten(generator.generate(pins, mode="serialization"))
    except PydanticInvalidForJsonSchema:  # A custom type may describe only what it reads.
        return None


def declared_schema(schema_class: SchemaClass) -> Schema:
    """Returns the flattened schema of the values that pydantic accepts for the model."""
    return flatten(schema_class.model_json_schema(schema_generator=WireGenerator))


def _as_bare_values(node: Node, root: SchemaClass) -> Node:
    """Takes the output model's own serialization rules out of its schema.

    A block yields one value at a time and never builds that model, so only the serializers of the
    pins and the rules of the models inside a value apply.
    """
    kind = node.get("type")
    if kind in ("model", "dataclass") and node["cls"] is not root:
        return node
    rule = node.get("serialization", {})
    node = map_children(node, lambda child: _as_bare_values(child, root))
    if kind != "typed-dict-field":
        for key in ("serialization_exclude", "serialization_alias", "computed_fields"):
            node.pop(key, None)
    # A URL or a fraction that is written with `str` has a more exact schema than any string.
    is_applied = has_own_serializer(node) and ("function" in rule or kind in ("int", "float"))
    # The node of a plain validator or of a secret has no other record of what it is.
    if kind == "model" or not (is_applied or kind == "function-plain" or is_generic_secret(node)):
        node.pop("serialization", None)
    if isinstance(node.get("validation_alias"), str):
        node.setdefault("serialization_alias", node["validation_alias"])
    return node


def _repair(node: Schema, definitions: Schema) -> None:
    """Repairs the mistakes that pydantic lets through, which would make a schema unusable."""
    if isinstance(node.get("default"), _DefaultAsText):
        node["default"] = json.loads(node["default"])
    if isinstance(node.get("required"), list):  # Two fields may share an alias.
        node["required"] = list(dict.fromkeys(node["required"]))
    if isinstance(node.get("description"), list | tuple):  # A stray comma made it a tuple.
        node["description"] = "".join(map(str, node["description"]))
    if isinstance(node.get("propertyNames"), dict):
        node["propertyNames"] = _as_key(node["propertyNames"], definitions)


def _as_key(schema: Schema, definitions: Schema) -> Schema:
    """Rewrites an enum of keys as strings, because no JSON key could equal a number."""
    members = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema).get("enum", ())
    if all(isinstance(member, str) for member in members):
        return schema
    return {"enum": [key if isinstance(key, str) else json.dumps(key) for key in members]}


class _DefaultAsText(str):
    """A default as JSON text, because pydantic takes any "$ref" key for a link to follow."""


class WireGenerator(GenerateJsonSchema):
    # A default with no JSON form is left out, which is no reason to print a warning.
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def generate(
        self, schema: core_schema.CoreSchema, mode: JsonSchemaMode = "validation"
    ) -> Schema:
        result = super().generate(schema, mode)
        for node in subschemas(result):
            _repair(node, result.get("$defs", {}))
        return result

    def bytes_schema(self, schema: core_schema.BytesSchema) -> Schema:
        result: Schema = {"type": "string", "format": "binary", "contentEncoding": "base64"}
        for limit, keyword in (("min_length", "minLength"), ("max_length", "maxLength")):
            if isinstance(size := schema.get(limit), int):
                result[keyword] = 4 * ceil(size / 3)
        return result

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        # A bare Decimal travels as a number and one inside a model as a string, so either mode
        # needs both forms, which is what a new generator's validation mode gives.
        return GenerateJsonSchema().decimal_schema(schema)

    def enum_schema(self, schema: core_schema.EnumSchema) -> Schema:
        """Describes an enum. For flags it adds the combinations, which pydantic leaves out."""
        result, cls = super().enum_schema(schema), schema["cls"]
        if issubclass(cls, Flag):
            values = {0}
            for flag in {member.value for member in cls.__members__.values()}:
                values |= {value | flag for value in values}
                if len(values) > 2**_MAX_LISTED_FLAGS:
                    return {key: rule for key, rule in result.items() if key != "enum"}
            result["enum"] = [*result["enum"], *sorted(values.difference(result["enum"]))]
        return result

    def is_instance_schema(self, schema: core_schema.IsInstanceSchema) -> Schema:
        """Lets a pin be declared as an array or a table, for which pydantic has no schema."""
        cls = schema["cls"]
        if self.mode == "serialization" and isinstance(cls, type) and scientific.library_of(cls):
            return {"type": "array"} if cls.__name__ == "ndarray" else {}
        return super().is_instance_schema(schema)

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> Schema:
        """Describes a model's fields so that a dict may stand in for the model.

        Such a dict has the keys that the model reads, which may differ from those that it writes.
        """
        result = super().model_fields_schema(schema)
        if self.mode == "serialization":
            fields = schema["fields"].items()
            readable = {str(field.get("validation_alias", name)) for name, field in fields}
            if required := [key for key in result.pop("required", ()) if key in readable]:
                result["required"] = required
            if self._config.extra == "forbid" and not readable <= result["properties"].keys():
                result["additionalProperties"] = True
        return result

    def encode_default(self, dft: Any) -> Any:
        if callable(dft):
            raise PydanticSerializationError("a class or a function is not a value")
        try:
            plain = Encoding(for_wire=True, in_model=True, declared_bytes=True).plain(dft)
        except NotEncodable as error:
            raise PydanticSerializationError(str(error)) from None
        if isinstance(dft, set | frozenset):
            plain = sorted(plain, key=str)
        if isinstance(plain, dict | list) and '"$ref"' in (text := json.dumps(plain)):
            return _DefaultAsText(text)
        return plain
