"""Builds the validator for inputs, which reads parsed JSON as pydantic would read its text.

Pydantic's own JSON mode is not enough. It rounds a long number before a Decimal sees it, and
`Block.execute` passes Python objects. So inputs are validated in Python mode, by a copy of the
schema in which strict types also take the form that they have in JSON.
"""

import base64
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from decimal import Decimal
from functools import cache, partial
from typing import Any

from pydantic_core import PydanticCustomError, SchemaValidator, core_schema, to_json

from blockhost.sdk.values.core_schemas import (
    Node,
    build,
    descendants,
    has_own_text_form,
    is_pydantics,
    map_children,
)

written_floats: ContextVar[Mapping[int, tuple[float, str]] | None] = ContextVar(
    "written_floats", default=None
)
"""How each float of the input that is being read was written, from `parse_with_digits`."""

# JSON has no form of its own for these types, so their strictness cannot be taken literally.
_SCALARS_AS_JSON = {"date", "time", "datetime", "timedelta", "uuid", "enum", "complex", "fraction"}
_LAX_IN_JSON = {
    *("tuple", "set", "frozenset", "deque", "named-tuple", "ordered-dict", "counter"),
    *("frozendict", "model", "dataclass", "decimal", "url", "multi-host-url"),
}
_URL_SAFE = str.maketrans("-_", "+/")


def wire_validator(schema: Node, fail_fast: bool) -> SchemaValidator:
    """Builds a validator. With `fail_fast`, it stops at the first bad item of a collection."""

    def apply(node: Node, config: Node) -> Node:
        if has_own_text_form(node):
            return {**node, "schema": {**node["schema"], "strict": False}}
        config = node.get("config", config)
        if "keys_schema" in node:
            node = {**node, "keys_schema": _as_key(node["keys_schema"])}
        node = map_children(node, lambda child: apply(child, config))
        if fail_fast and node.get("type") in ("list", "tuple", "set", "frozenset", "dict"):
            node["fail_fast"] = True
        return _wire_rule(node, config)

    return build(SchemaValidator, apply(schema, {}))


def may_need_json_mode(schema: Node) -> bool:
    """Returns whether the schema has code of its own that can tell JSON from Python objects."""
    return any(map(_can_tell_json, descendants(schema)))


def _can_tell_json(node: Node) -> bool:
    if node.get("type") == "json-or-python":
        return not is_pydantics(node.get("serialization", {}).get("function"))
    validator = node["function"] if type(node.get("function")) is dict else {}
    return validator.get("type") == "with-info" and not is_pydantics(validator["function"])


def _wire_rule(node: Node, config: Node) -> Node:
    kind = node.get("type")
    if kind in ("float", "decimal"):
        node["allow_inf_nan"] = False
    if node.get("strict", config.get("strict")):
        if kind in _SCALARS_AS_JSON:
            guard = _strict_in_json({**node, "strict": True})
            return _before(guard, {**node, "strict": False})
        if kind in _LAX_IN_JSON:
            node["strict"] = False
    if kind == "decimal":
        return _before(_with_all_digits, node)
    if kind == "bytes":
        return _before(
            _from_any_base64 if config.get("val_json_bytes") == "base64" else _from_base64, node
        )
    if kind == "union":  # In `bytes | str`, a word such as "test" is not meant as base64.
        node["choices"] = sorted(node["choices"], key=_reads_base64)
    elif kind == "json-or-python" and node["python_schema"]["type"] == "is-instance":
        instance_or_json = partial(_instance_or, node["python_schema"]["cls"])
        node["python_schema"] = core_schema.no_info_wrap_validator_function(
            instance_or_json, node["json_schema"]
        )
    return node


def _before(function: Callable[[Any], Any], node: Node) -> Node:
    ref = node.pop("ref", None)
    return dict(core_schema.no_info_before_validator_function(function, node, ref=ref))


def _as_key(node: Node) -> Node:
    """Lets a strict number or boolean be read from text, since every key in JSON is a string."""
    if node.get("type") in ("int", "float", "bool", "enum"):
        return {**node, "strict": False}
    return node if "fields" in node else map_children(node, _as_key)


def _strict_in_json(node: Node) -> Callable[[Any], Any]:
    """Returns a function that refuses the JSON values which pydantic's strict mode refuses."""
    validator = cache(lambda: SchemaValidator(node))

    def check(value: Any) -> Any:
        if type(value) in (str, int, float, bool):
            validator().validate_json(to_json(value))
        return value

    return check


def _instance_or(cls: type, value: Any, from_json: Callable[[Any], Any]) -> Any:
    return value if isinstance(value, cls) else from_json(value)


def _with_all_digits(value: Any) -> Any:
    noted = (written_floats.get() or {}).get(id(value))
    if noted is None:
        return value
    exact = Decimal(noted[1])
    # As text, the number is a weaker match, so `Decimal | float` gives a float if that is exact.
    return noted[1] if exact == Decimal(repr(value)) else exact


def _reads_base64(choice: Node | tuple[Node, str]) -> bool:
    node = choice[0] if isinstance(choice, tuple) else choice
    readers = [{"type": "no-info", "function": f} for f in (_from_base64, _from_any_base64)]
    return node.get("function") in readers


def _from_base64(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return base64.b64decode(value, validate=True)
    except ValueError:
        raise PydanticCustomError("base64", "Input should be padded standard base64") from None


def _from_any_base64(value: Any) -> Any:
    """Also reads the URL-safe and unpadded forms, as a model with `val_json_bytes` does."""
    if isinstance(value, str):
        value = value.translate(_URL_SAFE) + "=" * (-len(value) % 4)
    return _from_base64(value)
