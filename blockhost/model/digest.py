"""Computes the schema digest, which changes only with what a caller may send or receive."""

import hashlib
import json
from typing import Any

from blockhost.model.flatten import HOLDS_LIST, HOLDS_MAP, HOLDS_ONE

_WORDING = {"title", "description", "default", "placeholder", "examples", "advanced", "$comment"}
# Under these keywords the keys are the author's names, and one may well be "title".
_NAMED_SCHEMAS = HOLDS_MAP | {"$defs"}
_SCHEMAS = HOLDS_ONE | HOLDS_LIST


def schema_digest(input_schema: dict[str, Any], output_schema: dict[str, Any]) -> str:
    text = _canonical([_essence(input_schema), _essence(output_schema)])
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _essence(schema: Any) -> Any:
    """Returns the schema without its wording, and with its unordered lists sorted."""
    if isinstance(schema, list):
        return [_essence(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    return {key: _keyword(key, value) for key, value in schema.items() if key not in _WORDING}


def _keyword(key: str, value: Any) -> Any:
    if key in _NAMED_SCHEMAS and isinstance(value, dict):
        return {name: _essence(schema) for name, schema in value.items()}
    if key in _SCHEMAS:
        value = _essence(value)
    elif key != "const" and isinstance(value, dict):
        return {name: _keyword("", member) for name, member in value.items()}
    # The order of other lists has no meaning, and it can differ between processes, because some are
    # built from Python sets.
    if isinstance(value, list) and key not in ("prefixItems", "const"):
        return sorted(value, key=_canonical)
    return value
