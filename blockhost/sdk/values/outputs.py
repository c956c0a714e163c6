"""A yielded value to JSON text, checked against its pin's published schema."""

from functools import cache
from math import isfinite
from typing import Any

import msgspec

from blockhost.model.flatten import Schema, property_schema, subschemas
from blockhost.model.violations import Violation, pointer, printable, summarize
from blockhost.sdk.errors import InvalidOutput, UndeclaredPin
from blockhost.sdk.values.encoding import Encoding, NotEncodable
from blockhost.sdk.values.pin_check import PinCheck, accepted_types
from blockhost.sdk.values.schema_class import SchemaClass
from blockhost.sdk.values.validation_errors import suggestion
from blockhost.sdk.values.wire_schema import output_schema

_dump = msgspec.json.Encoder().encode
_SCALARS = frozenset({str, int, float, bool, type(None)})


class _Pin:
    def __init__(self, schema: Schema, checked: bool) -> None:
        has_bytes = any(node.get("contentEncoding") == "base64" for node in subschemas(schema))
        self.encoding = Encoding(for_wire=True, declared_bytes=has_bytes)
        self.check = PinCheck(schema if checked else {})
        self.scalars = accepted_types(schema if checked else {}) & _SCALARS


_ANY_PIN = _Pin({}, checked=False)


class OutputEncoder:
    """Encodes the values of one output schema. Unchecked, any pin takes any JSON value."""

    def __init__(self, schema_class: SchemaClass, checked: bool) -> None:
        schema = output_schema(schema_class)
        self._checked = checked
        self._pins = {
            name: _Pin(property_schema(schema, name), checked)
            for name in schema.get("properties", {})
        }
        self._scalars = {name: pin.scalars for name, pin in self._pins.items()}

    def encode(self, name: str, value: Any) -> bytes:
        """Compact UTF-8 JSON, or InvalidOutput."""
        kind = type(value)
        try:
            if kind in self._scalars[name] and (kind is not float or isfinite(value)):
                return _dump(value)
        except (KeyError, TypeError, ValueError):
            pass  # the general path says what is wrong, if anything is
        return self._encode_any(name, value)

    def _encode_any(self, name: str, value: Any) -> bytes:
        pin = self._pin(name)
        try:
            plain = pin.encoding.plain(value)
            text = _dump_plain(plain)
        except NotEncodable as error:
            raise _refusal(Violation(pointer([name, *error.segments]), str(error))) from None
        if fault := pin.check.fault(plain):
            raise _refusal(Violation(pointer([name]) + fault.path, fault.message))
        return text

    def _pin(self, name: object) -> _Pin:
        if not isinstance(name, str):
            raise InvalidOutput(f"A pin's name must be a string, not {type(name).__name__}")
        if name in self._pins:
            return self._pins[name]
        if self._checked:
            hint = suggestion(name, [pin for pin in self._pins if pin != "error"])
            fault = Violation(pointer([name]), f"Output declares no such pin; {hint}")
            raise UndeclaredPin(f"Invalid output: {summarize([fault])}", [fault])
        if printable(name, len(name)) != name:
            raise _refusal(Violation(pointer([name]), "the pin's name holds a lone surrogate"))
        return _ANY_PIN


@cache
def output_encoder(schema_class: SchemaClass, checked: bool) -> OutputEncoder:
    return OutputEncoder(schema_class, checked)


def _dump_plain(plain: Any) -> bytes:
    try:
        return _dump(plain)
    except UnicodeError:
        raise NotEncodable("a string holds a lone surrogate, which UTF-8 cannot carry") from None
    except ValueError:
        raise NotEncodable("an integer has more digits than Python will write") from None


def _refusal(fault: Violation) -> InvalidOutput:
    return InvalidOutput(f"Invalid output: {summarize([fault])}", [fault])
