"""Converts Python values to the plain values that JSON can hold."""

import base64
import dataclasses
import numbers
import re
from collections import deque
from collections.abc import Callable, Mapping, Set, ValuesView
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import PurePath
from types import GeneratorType
from typing import Any
from uuid import UUID

import pydantic_core
from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import SchemaSerializer, core_schema

from blockhost.model.text import excerpt
from blockhost.sdk.credentials import MASK, masking
from blockhost.sdk.fields import BlockSecret
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.core_schemas import Node, build, core_schema_of, rewrite
from blockhost.sdk.values.json_text import MAX_DEPTH, TOO_DEEP

_UNCHANGED = frozenset({str, int, bool, type(None)})
_SEQUENCES = (list, tuple, Set, deque, GeneratorType, ValuesView, range)
_AS_TEXT = (UUID, PurePath, pydantic_core.Url, BlockSecret)
# The types of IP addresses and URLs are recognised by their module, so that a worker which meets
# none of them need not import it.
_TEXT_MODULES = frozenset({"ipaddress", "pydantic.networks"})


class NotEncodable(ValueError):
    """A value has no JSON form. `segments` are the keys and indexes that lead to it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.segments: deque[object] = deque()


@dataclasses.dataclass(frozen=True)
class Encoding:
    """One set of rules for making values plain."""

    for_wire: bool = False
    """Whether to reject numbers that are not finite, and to make every key a string."""
    declared_bytes: bool = False
    """Whether bytes always become base64, as they must when the schema declares bytes."""
    in_model: bool = False
    """Whether to write times and decimals as pydantic does."""

    def plain(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind in _UNCHANGED:
            return value
        if kind is float:
            if self.for_wire and not isfinite(value):
                raise NotEncodable(f"{value} is not a finite number, and JSON has no form for it")
            return value
        if kind is dict:
            return self._object(value, depth + 1)
        if kind is list:
            return self._array(value, depth + 1)
        return self.plain(self._simplify(value), depth)

    def _object(self, entries: dict[Any, Any], depth: int) -> dict[Any, Any]:
        if depth > MAX_DEPTH:
            raise NotEncodable(f"{TOO_DEEP}, or contains itself")
        result = {}
        for key, value in entries.items():
            if type(key) is not str:
                key = self._key(key)
            try:
                result[key] = value if type(value) in _UNCHANGED else self.plain(value, depth)
            except NotEncodable as error:
                error.segments.appendleft(key)
                raise
        if len(result) != len(entries):
            raise NotEncodable("two keys become the same string in JSON")
        return result

    def _array(self, items: list[Any], depth: int) -> list[Any]:
        if depth > MAX_DEPTH:
            raise NotEncodable(f"{TOO_DEEP}, or contains itself")
        result: list[Any] = []
        try:
            for item in items:
                result.append(item if type(item) in _UNCHANGED else self.plain(item, depth))
        except NotEncodable as error:
            error.segments.appendleft(len(result))
            raise
        return result

    def _key(self, key: Any) -> Any:
        plain = self.plain(key)
        if isinstance(plain, dict | list):
            raise NotEncodable(f"a {type(key).__name__} cannot be a key in JSON")
        if self.for_wire and type(plain) is not str:
            return pydantic_core.to_json(plain).decode()
        return plain

    def _simplify(self, value: Any) -> Any:
        """Takes one step toward a plain value. `plain` converts the contents of a container."""
        if isinstance(value, BaseModel) or "__pydantic_serializer__" in vars(type(value)):
            return _dump_model(value)
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return to_base64(value) if self.declared_bytes else _undeclared_bytes(bytes(value))
        if isinstance(value, SecretStr | SecretBytes | Secret):
            return MASK
        if isinstance(value, timedelta) or (
            self.in_model and isinstance(value, date | time | Decimal)
        ):
            return pydantic_core.to_jsonable_python(value)
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, numbers.Real | Decimal):
            return _number(value)
        if isinstance(value, _AS_TEXT) or type(value).__module__ in _TEXT_MODULES:
            return str(value)
        if isinstance(value, re.Pattern):
            return value.pattern
        return _container(value)


def to_jsonable(value: Any) -> Any:
    """Returns `value` as dicts, lists, strings, numbers and None, with secrets masked.

    Raises ValueError for a value that has no such form.
    """
    return _FOR_BLOCKS.plain(value)


def to_base64(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(data).decode()


_FOR_BLOCKS = Encoding()
_IN_MODEL = Encoding(in_model=True)
_BYTES_IN_MODEL = Encoding(in_model=True, declared_bytes=True)


def _undeclared_bytes(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return to_base64(data)


def _number(value: numbers.Real | Decimal) -> int | float:
    if isinstance(value, Decimal):
        exponent = value.as_tuple().exponent
        # An integer with a huge exponent would take minutes to write out.
        if isinstance(exponent, int) and 0 <= exponent < 4300:
            return int(value)
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _container(value: Any) -> dict[Any, Any] | list[Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, _SEQUENCES):
        return list(value)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    with suppress(TypeError):
        if callable(getattr(value, "keys", None)):  # A database row is one such value.
            return dict(value)
    try:
        return dict(vars(value))
    except TypeError:
        raise NotEncodable(f"a value of type {type(value).__name__} has no JSON form") from None


def _dump_model(model: Any) -> Any:
    kind: Any = type(model)
    token = masking.set(True)
    try:
        if getattr(kind, "model_dump", BaseModel.model_dump) is not BaseModel.model_dump:
            keep_all = {"exclude_none": False, "exclude_unset": False, "exclude_defaults": False}
            return model.model_dump(mode="json", by_alias=True, **keep_all)
        # Warnings are off because they quote values. The pin's schema checks the result anyway.
        return _serializer(kind).to_python(
            model, mode="json", by_alias=True, warnings=False, fallback=_IN_MODEL.plain
        )
    except (ValueError, TypeError, RuntimeError) as error:
        # Pydantic keeps the error of a serializer function only as the end of its own message.
        cause = excerpt(str(error).rpartition("Error calling function ")[2])
        raise NotEncodable(f"{kind.__name__} cannot be encoded: {cause}") from None
    finally:
        masking.reset(token)


@class_cache
def _serializer(model: type) -> SchemaSerializer:
    schema = rewrite(core_schema_of(model), _wire_serialization)
    return build(lambda schema: SchemaSerializer(schema, _KEEP_NAN), schema)


# Pydantic would turn NaN into null before we could refuse it.
_KEEP_NAN = core_schema.CoreConfig(ser_json_inf_nan="constants")
_SERIALIZERS: dict[str, Callable[[Any], Any]] = {
    "any": _IN_MODEL.plain,
    "bytes": _BYTES_IN_MODEL.plain,
}


def _wire_serialization(node: Node) -> Node:
    if "config" in node:
        node["config"] = {**node["config"], **_KEEP_NAN}
        inner = node.get("schema", {})
        if node["config"].get("extra_fields_behavior") == "allow" and "fields" in inner:
            inner.setdefault("extras_schema", _wire_serialization({"type": "any"}))
    if node.get("keys_schema", {}).get("type") == "any":
        node["keys_schema"] = {"type": "any"}  # Pydantic can write keys such as tuples as text.
    if function := _SERIALIZERS.get(node.get("type", "")):
        node.setdefault("serialization", core_schema.plain_serializer_function_ser_schema(function))
    return node
