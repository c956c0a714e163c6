"""Derives a tool's input and output schemas from those of its block."""

import json
from typing import Any

from blockhost.mcp.credentials import ID_KEY, credential_keys, without_id_keys
from blockhost.model import files
from blockhost.model.flatten import Schema, subschemas
from blockhost.v1 import blockhost_pb2 as pb

_FILE_INPUT = "A file, given as a data URI, an HTTP URL or a file reference from another tool."
_FILE_OUTPUT = "A file reference, which other tools take as input."
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")


def input_schema(block: pb.Block) -> Schema:
    """Returns the block's input schema without the places that name a credential."""
    schema = _read(block.input_schema_json)
    hidden = credential_keys(block, schema)
    schema["properties"] = {k: v for k, v in schema["properties"].items() if k not in hidden}
    if "required" in schema:
        schema["required"] = [key for key in schema["required"] if key not in hidden]
    _explain_files(schema, _FILE_INPUT)
    return {**schema, "type": "object"}


def output_schema(block: pb.Block) -> Schema:
    """Returns the schema of an object that has a list of values for each pin."""
    schema = _read(block.output_schema_json)
    _explain_files(schema, _FILE_OUTPUT)
    # The host holds only a standard block to its schema.
    is_checked = block.block_type == "STANDARD"
    definitions = schema.get("$defs", {}) if is_checked else {}
    pins: Schema = {}
    for name, pin in schema["properties"].items():
        if name != "error":
            shape = _shape(pin, definitions)
            about: Schema = {k: shape.pop(k) for k in ("title", "description") if k in shape}
            pins[name] = {**about, "type": "array", "items": shape if is_checked else {}}
    result: Schema = {
        "type": "object",
        "properties": pins,
        "required": list(pins),
        "additionalProperties": {"type": "array"},
    }
    shapes = {name: _shape(each, definitions) for name, each in definitions.items()}
    return {**result, "$defs": shapes} if shapes else result


def _read(text: str) -> Schema:
    schema: Schema = {"properties": {}, **without_id_keys(json.loads(text))}
    for node in subschemas(schema):
        if isinstance(node.get("required"), list):
            node["required"] = [key for key in node["required"] if key != ID_KEY]
    return schema


def _explain_files(schema: Schema, explanation: str) -> None:
    """Says in words what a file is, since no model knows our `format`."""
    for node in subschemas(schema):
        if node.get("format") == files.FORMAT:
            del node["format"]
            own = str(node.get("description") or "").rstrip(". ")
            node["description"] = f"{own}. {explanation}" if own else explanation


def _shape(node: Any, definitions: Schema) -> Schema:
    """Returns the part of a schema that every client's validator reads in the same way.

    A client rejects a result that does not fit, and may reject all tools for one schema that it
    cannot compile. Python's patterns are not JavaScript's, and `date-time` forbids a time without
    a zone, so types and structure are kept and such constraints are not.
    """
    if not isinstance(node, dict):
        return {}
    shape: Schema = {k: node[k] for k in ("title", "description") if isinstance(node.get(k), str)}
    kinds = node.get("type")
    if kinds and all(kind in _TYPES for kind in (kinds if isinstance(kinds, list) else [kinds])):
        shape["type"] = kinds
    shape |= {k: node[k] for k in ("enum", "required") if node.get(k) and type(node[k]) is list}
    shape |= {k: node[k] for k in ("const", "contentEncoding") if k in node}
    if node.get("$ref") in [f"#/$defs/{name}" for name in definitions]:
        shape["$ref"] = node["$ref"]
    # Without their constraints, several members of a `oneOf` may fit.
    if members := node.get("anyOf") or node.get("oneOf"):
        shape["anyOf"] = [_shape(member, definitions) for member in members]
    if "properties" in node:
        shape["properties"] = {k: _shape(v, definitions) for k, v in node["properties"].items()}
    if isinstance(node.get("additionalProperties"), dict) and "patternProperties" not in node:
        shape["additionalProperties"] = _shape(node["additionalProperties"], definitions)
    # A validator for an older draft would apply `items` to the first items too.
    if node.get("prefixItems"):
        shape["prefixItems"] = [_shape(member, definitions) for member in node["prefixItems"]]
    elif "items" in node:
        shape["items"] = _shape(node["items"], definitions)
    return shape
