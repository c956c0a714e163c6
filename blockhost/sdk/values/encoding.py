"""Converts Python values to the plain values that JSON can hold."""

import base64
import dataclasses
import numbers
import re
import sys
from collections import UserString
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pydantic_core
from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import SchemaSerializer, core_schema

from blockhost.model.text import excerpt
from blockhost.sdk.credentials import MASK, masking
from blockhost.sdk.fields import BlockSecret
from blockhost.sdk.values import scientific
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.core_schemas import Node, build, core_schema_of, keeps_subclasses, rewrite
from blockhost.sdk.values.json_text import MAX_DEPTH, TOO_DEEP
from blockhost.sdk.values.not_encodable import NotEncodable
from blockhost.sdk.values.objects import content_of
from blockhost.sdk.values.scientific import PlainArray
from blockhost.sdk.values.wire_files import WireFile, reference_for

_UNCHANGED = frozenset({str, int, bool, type(None)})
# From this length on, asking for all the types in a list at once is quicker than a loop.
_LONG_LIST = 16
SAME_KEYS = "two keys become the same string in JSON"
_AS_TEXT = (UUID, PurePath, pydantic_core.Url, pydantic_core.MultiHostUrl, BlockSecret, UserString)
# The types of IP addresses and URLs are recognised by their module, so that a worker which meets
# none of them need not import it.
_TEXT_MODULES = frozenset({"ipaddress", "pydantic.networks"})


@dataclasses.dataclass(frozen=True)
class Encoding:
    """One set of rules for making values plain."""

    for_wire: bool = False
    """Whether to reject numbers that are not finite, keep decimals, and make every key a string."""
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
                raise _not_finite(value)
            return value
        if kind is dict:
            return self._object(value, depth + 1)
        if kind is list:
            return self._array(value, depth + 1)
        if kind is PlainArray:
            check_depth(depth + value.dimensions)
            return value.items
        if kind is Decimal and self.for_wire and not self.in_model:
            return _exact_number(value)
        return self.plain(self.simplify(value), depth)

    def _object(self, entries: dict[Any, Any], depth: int) -> dict[Any, Any]:
        if depth > MAX_DEPTH:
            check_depth(depth)
        result = {}
        for key, value in entries.items():
            if type(key) is not str:
                key = self.key(key)
            try:
                result[key] = value if type(value) in _UNCHANGED else self.plain(value, depth)
            except NotEncodable as error:
                error.segments.appendleft(key)
                raise
        if len(result) != len(entries):
            raise NotEncodable(SAME_KEYS)
        return result

    def _array(self, items: list[Any], depth: int) -> list[Any]:
        if depth > MAX_DEPTH:
            check_depth(depth)
        if len(items) >= _LONG_LIST and type(items[0]) is not dict and _are_plain(items):
            return items.copy()
        result: list[Any] = []
        try:
            for item in items:
                result.append(item if type(item) in _UNCHANGED else self.plain(item, depth))
        except NotEncodable as error:
            error.segments.appendleft(len(result))
            raise
        return result

    def key(self, key: Any) -> Any:
        plain = self.plain(key)
        if isinstance(plain, dict | list):
            raise NotEncodable(f"a {type(key).__name__} cannot be a key in JSON; use a string")
        if self.for_wire and type(plain) is not str:
            return str(plain) if type(plain) is Decimal else pydantic_core.to_json(plain).decode()
        return plain

    def simplify(self, value: Any) -> Any:
        """Takes one step toward a plain value. `plain` converts the contents of a container."""
        if is_model(value):
            return dump_model(value, type(value))
        if scientific.library_of(type(value)):
            return scientific.simplify(value)
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return to_base64(value) if self.declared_bytes else _undeclared_bytes(bytes(value))
        if isinstance(value, SecretStr | SecretBytes | Secret):
            return MASK
        if isinstance(value, timedelta | complex) or (
            self.in_model and isinstance(value, date | time | Decimal)
        ):
            return pydantic_core.to_jsonable_python(_if_finite(value))
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, Decimal) and self.for_wire:
            return Decimal(value)
        if isinstance(value, numbers.Real | Decimal):
            return _number(value)
        if isinstance(value, _AS_TEXT) or type(value).__module__ in _TEXT_MODULES:
            return str(value)
        if isinstance(value, WireFile):
            return reference_for(value)
        if isinstance(value, re.Pattern):
            return value.pattern
        return content_of(value)


def to_jsonable(value: Any) -> Any:
    """Returns `value` as dicts, lists, strings, numbers and None, with secrets masked.

    Raises ValueError for a value that has no such form.
    """
    return _FOR_BLOCKS.plain(value)


def to_base64(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(data).decode()


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise NotEncodable(f"{TOO_DEEP}, or contains itself")


def is_model(value: object) -> bool:
    """Returns whether the value is a pydantic model or a pydantic dataclass."""
    kind = type(value)
    return isinstance(value, BaseModel) or (
        "__pydantic_serializer__" in vars(kind) and dataclasses.is_dataclass(kind)
    )


_FOR_BLOCKS = Encoding()
_IN_MODEL = Encoding(in_model=True)


def _undeclared_bytes(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return to_base64(data)


def _are_plain(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    return kinds <= _UNCHANGED or (kinds == {float} and isfinite(sum(items)))


def _not_finite(value: object) -> NotEncodable:
    way_out = "yield None for a missing value"
    if "pandas" in sys.modules:  # `to_dict` and `tolist` turn a missing cell into a bare NaN.
        way_out += ", or the Series or DataFrame itself, whose missing cells become null"
    return NotEncodable(f"{value} is not a finite number, and JSON has no form for it; {way_out}")


def _if_finite(value: Any) -> Any:
    if isinstance(value, Decimal) and not value.is_finite():
        raise _not_finite(value)
    return value


def _is_whole(value: Decimal) -> bool:
    """Returns whether a decimal has no point, and is small enough to be written out."""
    exponent = value.as_tuple().exponent
    return isinstance(exponent, int) and exponent >= 0 and value.adjusted() < 4300


def _exact_number(value: Decimal) -> int | Decimal:
    return int(value) if _is_whole(_if_finite(value)) else value


def _number(value: numbers.Real | Decimal) -> int | float:
    whole = _is_whole(value) if isinstance(value, Decimal) else isinstance(value, numbers.Integral)
    return int(value) if whole else float(value)  # type: ignore[arg-type]


def dump_model(model: Any, declared: type) -> Any:
    """Returns the JSON dump of a model, with the fields of its class or of a base of that class."""
    kind = type(model)
    serializer = (
        None if overrides_dump(kind) else model_serializer(declared, "pandas" in sys.modules)
    )
    return dump(serializer, model, kind.__name__)


def overrides_dump(model: type) -> bool:
    return getattr(model, "model_dump", BaseModel.model_dump) is not BaseModel.model_dump


def dump(serializer: SchemaSerializer | None, model: Any, subject: str) -> Any:
    """Dumps a model with a serializer from `wire_serializer`, or else with its own `model_dump`."""
    token = masking.set(True)
    try:
        if serializer is None:
            keep_all = {"exclude_none": False, "exclude_unset": False, "exclude_defaults": False}
            return model.model_dump(mode="json", by_alias=True, **keep_all)
        # Warnings are off because they quote values. The pin's schema checks the result anyway.
        return serializer.to_python(
            model, mode="json", by_alias=True, warnings=False, fallback=_IN_MODEL.plain
        )
    except (ValueError, TypeError, RuntimeError) as error:
        # Pydantic keeps the error of a serializer function only as the end of its own message.
        cause = str(error).rpartition("Error calling function ")[2]
        cause = excerpt(cause.rpartition("NotEncodable: ")[2], 400)
        raise NotEncodable(f"{subject} cannot be encoded: {cause}") from None
    finally:
        masking.reset(token)


@class_cache
def model_serializer(model: type, with_pandas: bool) -> SchemaSerializer:
    return wire_serializer(core_schema_of(model), with_pandas)


def wire_serializer(schema: Node, with_pandas: bool) -> SchemaSerializer:
    """Builds a serializer that follows this module's rules wherever pydantic's would lose data."""
    schema = rewrite(schema, _wire_serialization)
    if with_pandas:  # This rule costs a call for each time in a model, so it is left out if idle.
        schema = rewrite(schema, _pandas_serialization)
    return build(lambda schema: SchemaSerializer(schema, _KEEP_NAN), schema)


# Pydantic would turn NaN into null before we could refuse it.
_KEEP_NAN = core_schema.CoreConfig(ser_json_inf_nan="constants")
_BY_OWN_TYPE = core_schema.plain_serializer_function_ser_schema(_IN_MODEL.plain)
_ANY: Node = {"type": "any", "serialization": _BY_OWN_TYPE}


def _wire_serialization(node: Node) -> Node:
    kind = node.get("type")
    if "config" in node:
        node["config"] = {**node["config"], **_KEEP_NAN}
        inner = node.get("schema", {})
        if node["config"].get("extra_fields_behavior") == "allow" and "fields" in inner:
            inner.setdefault("extras_schema", _ANY)
    if node.get("keys_schema", {}).get("type") == "any":
        node["keys_schema"] = {"type": "any"}  # Pydantic can write keys such as tuples as text.
    if keeps_subclasses(node):
        node["serialization"] = _BY_OWN_TYPE
    elif kind == "function-plain" and callable(node["function"]):  # This is a serializer.
        node.setdefault("return_schema", _ANY)
    elif kind in ("any", "is-instance", "function-plain"):
        node.setdefault("serialization", _BY_OWN_TYPE)
    elif kind == "bytes":
        node.setdefault("serialization", core_schema.wrap_serializer_function_ser_schema(_bytes))
    return node


def _bytes(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    is_bytes = isinstance(value, bytes | bytearray | memoryview)
    return to_base64(value) if is_bytes else otherwise(value)


def _pandas_serialization(node: Node) -> Node:
    if node.get("type") in ("datetime", "date", "timedelta"):
        node.setdefault("serialization", core_schema.wrap_serializer_function_ser_schema(_time))
    return node


def _time(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    """Writes NaT as null and keeps nanoseconds. Pydantic takes NaT for a day in the year 1.

    The nanoseconds of NaT are NaN, which is true.
    """
    is_finer = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    if is_finer and scientific.library_of(type(value)):
        return _IN_MODEL.plain(value)
    return otherwise(value)
