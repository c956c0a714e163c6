"""The JSON Schemas that callers see. They describe values as they travel."""

import copy
from math import ceil
from typing import TYPE_CHECKING, Any

from pydantic.json_schema import GenerateJsonSchema, NoDefault
from pydantic_core import core_schema

from blockhost.sdk.core_schemas import Node, core_schema_of, descendants, map_children
from blockhost.sdk.encoding import Encoding, NotEncodable
from blockhost.sdk.flatten import Schema, flatten

if TYPE_CHECKING:
    from blockhost.sdk.schema import BlockSchema


def input_schema(schema_class: "type[BlockSchema]") -> Schema:
    """What a caller may send."""
    schema = copy.deepcopy(schema_class.jsonschema())
    if schema_class.model_config.get("extra") != "allow":
        schema["additionalProperties"] = False
    return schema


def output_schema(schema_class: "type[BlockSchema]") -> Schema:
    """What each pin's values look like once they are encoded."""
    if schema_class._overrides("jsonschema") or schema_class._overrides("model_json_schema"):
        return copy.deepcopy(schema_class.jsonschema())
    pins: Any = _as_bare_values(core_schema_of(schema_class), schema_class)
    return flatten(_Generator().generate(pins, mode="serialization"))


def declared_schema(schema_class: "type[BlockSchema]") -> Schema:
    """The model as pydantic reads it, flattened."""
    return flatten(schema_class.model_json_schema(schema_generator=_Generator))


def _as_bare_values(node: Node, root: type) -> Node:
    """Takes the output model's own serialization rules out of its schema.

    A block yields one value at a time and never builds that model, so only the rules of the
    models inside a value apply.
    """
    if node.get("type") in ("model", "dataclass") and node["cls"] is not root:
        return node
    node = map_children(node, lambda child: _as_bare_values(child, root))
    for key in ("serialization", "serialization_exclude", "serialization_alias", "computed_fields"):
        node.pop(key, None)
    if isinstance(node.get("validation_alias"), str):
        node["serialization_alias"] = node["validation_alias"]
    return node


class _Generator(GenerateJsonSchema):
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

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        """The default as it would travel. One with no JSON form is left out."""
        default = super().get_default_value(schema)
        if default is NoDefault or callable(default):
            return NoDefault
        has_bytes = any(node.get("type") == "bytes" for node in descendants(dict(schema)))
        try:
            plain = Encoding(for_wire=True, in_model=True, declared_bytes=has_bytes).plain(default)
        except NotEncodable:
            return NoDefault
        return sorted(plain, key=str) if isinstance(default, set | frozenset) else plain
