"""Checks what a block yields against the pin's published schema, and encodes it as JSON."""

import json
from collections.abc import Mapping
from functools import cached_property
from math import isfinite
from sys import modules
from typing import Any

import msgspec
from pydantic import BaseModel

from blockhost.model.flatten import Schema, property_schema, subschemas
from blockhost.model.text import printable
from blockhost.model.violations import Violation, pointer, summarize
from blockhost.sdk.errors import ErrorYielded, InvalidOutput, UndeclaredPin
from blockhost.sdk.values.check_schema import check_schema
from blockhost.sdk.values.class_cache import class_cache
from blockhost.sdk.values.encoding import Encoding, to_jsonable
from blockhost.sdk.values.not_encodable import NotEncodable
from blockhost.sdk.values.objects import drain, is_iterator
from blockhost.sdk.values.pin_check import Allowance, PinCheck, accepted_types
from blockhost.sdk.values.pin_encoding import Encode, PinEncoding, PinType, Rules, pin_types
from blockhost.sdk.values.schema_class import SchemaClass
from blockhost.sdk.values.validation_errors import suggestion

CheckedOutput = tuple[str, Any, bytes]
"""A pin's name, its value, and that value as JSON."""

_MAX_PIN_NAME = 1024
_dump = msgspec.json.Encoder(decimal_format="number").encode
_SCALARS = frozenset({str, int, float, bool, type(None)})
_PLAIN = _SCALARS | {dict, list}
_MODEL_CLASS: type = type(BaseModel)


class _Pin:
    def __init__(
        self,
        schema: Schema,
        checked: bool,
        declared: PinType | None = None,
        allowances: Mapping[str, Allowance] | None = None,
    ) -> None:
        has_bytes = any(node.get("contentEncoding") == "base64" for node in subschemas(schema))
        self._encoding = Encoding(for_wire=True, declared_bytes=has_bytes)
        self._declared = declared
        self._plain: Encode = self._encoding.plain
        self.check = PinCheck(schema if checked else {}, allowances)
        self.scalars = accepted_types(schema if checked else {}) & _SCALARS
        """The types whose values are written as they are, with no check."""
        if declared:
            typed = PinEncoding(declared, self._encoding, with_pandas=False)
            self._plain = typed.encode
            if typed.changes_scalars:
                self.scalars = frozenset()

    @cached_property
    def _plain_with_pandas(self) -> Encode:
        if self._declared is None:
            return self._plain
        return PinEncoding(self._declared, self._encoding, with_pandas=True).encode

    def encode(self, name: str, value: Any) -> bytes:
        """Returns the value as compact UTF-8 JSON. Raises InvalidOutput."""
        try:
            plain = (self._plain_with_pandas if "pandas" in modules else self._plain)(value, 0)
            text = _dump_plain(plain)
        except NotEncodable as error:
            raise _invalid(Violation(pointer([name, *error.segments]), str(error))) from None
        if fault := self.check.fault(plain):
            raise _invalid(Violation(pointer([name]) + fault.path, fault.message))
        return text


_ANY_PIN = _Pin({}, checked=False)


class OutputEncoder:
    """Encodes the values of one output schema. Unless `checked`, any pin takes any JSON value."""

    def __init__(self, schema_class: SchemaClass, checked: bool) -> None:
        schema, allowances = check_schema(schema_class)
        # A schema that the author wrote, or that describes inputs, knows nothing of serializers.
        types = pin_types(schema_class, Rules.AS_GIVEN if allowances is None else Rules.DECLARED)
        self._checked = checked
        self._pins = {
            name: _Pin(property_schema(schema, name), checked, types.get(name), allowances)
            for name in schema.get("properties", {})
        }
        self._ordinary_pins = {
            name: pin
            for name, pin in self._pins.items()
            if name != "error" and len(name) <= _MAX_PIN_NAME
        }

    def check(self, item: Any) -> CheckedOutput:
        """Checks one item that a block yielded. Raises InvalidOutput or ErrorYielded."""
        # This runs for every output, so the usual cases avoid further function calls.
        name, value = item if type(item) is tuple and len(item) == 2 else _as_pair(item)
        pin = self._ordinary_pins.get(name) if type(name) is str else None
        if pin is None:
            name = _as_pin_name(name, value)
            pin = self._pin(name)
        kind = type(value)
        if kind in pin.scalars and (kind is not float or isfinite(value)):
            try:
                return name, value, _dump(value)
            except ValueError:
                pass  # The general path below says what is wrong.
        elif kind not in _PLAIN and type(kind) is not _MODEL_CLASS and is_iterator(value):
            try:  # Encoding would exhaust it, and a caller in this process needs its items.
                value = drain(value)
            except NotEncodable as error:
                raise _invalid(Violation(pointer([name]), str(error))) from None
        return name, value, pin.encode(name, value)

    def encode(self, name: str, value: Any) -> bytes:
        """Returns a pin's value as JSON, even for the pin `error`. Raises InvalidOutput."""
        return self._pin(name).encode(name, value)

    def _pin(self, name: object) -> _Pin:
        if not isinstance(name, str):
            raise InvalidOutput(f"A pin's name must be a string, not {type(name).__name__}")
        if name in self._pins:
            return self._pins[name]
        if self._checked:
            hint = suggestion(name, [pin for pin in self._pins if pin != "error"])
            fault = Violation(pointer([name]), f"Output declares no such pin; {hint}")
            raise UndeclaredPin(f"Invalid output: {summarize([fault])}", [fault])
        if printable(name) != name:
            raise _invalid(Violation(pointer([name]), "the pin's name holds a lone surrogate"))
        return _ANY_PIN


@class_cache
def output_encoder(schema_class: SchemaClass, checked: bool) -> OutputEncoder:
    return OutputEncoder(schema_class, checked)


def error_text(value: object) -> str:
    """Returns the message for a value that a block yielded on the pin `error`."""
    if isinstance(value, BaseException):
        value = str(value) or type(value).__name__
    if value is None or (isinstance(value, str) and not value.strip()):
        return "The block reported an error without a message"
    try:
        plain = to_jsonable(value)
    except ValueError:
        plain = str(value)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    return printable(text)


def _as_pair(item: object) -> tuple[Any, Any]:
    if isinstance(item, tuple | list) and len(item) == 2:
        return item[0], item[1]
    kind = type(item).__name__ + (f" of {len(item)}" if isinstance(item, tuple | list) else "")
    raise InvalidOutput(f'the block yielded a {kind} instead of a pair; write `yield "pin", value`')


def _as_pin_name(name: object, value: object) -> str:
    """Returns the name as a plain string, if it is one under which an output can be sent."""
    if not isinstance(name, str):
        kind = type(name).__name__
        raise InvalidOutput(f"the block yielded a pin name of type {kind}; it must be a string")
    if len(name) > _MAX_PIN_NAME:
        raise InvalidOutput(f"the block yielded a pin name of over {_MAX_PIN_NAME} characters")
    if name == "error":
        raise ErrorYielded(error_text(value))
    return str.__str__(name)  # For a member of a string enum, this is its value.


def _dump_plain(plain: Any) -> bytes:
    try:
        return _dump(plain)
    except UnicodeError:
        raise NotEncodable("a string holds a lone surrogate, which UTF-8 cannot carry") from None
    except ValueError:
        raise NotEncodable("an integer has more digits than Python will write") from None


def _invalid(fault: Violation) -> InvalidOutput:
    return InvalidOutput(f"Invalid output: {summarize([fault])}", [fault])
