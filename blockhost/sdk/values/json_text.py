"""Parses a run's input from JSON text, keeping numbers exact and limiting the depth."""

import codecs
import re
from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

from blockhost.model.violations import Violation
from blockhost.sdk.errors import InvalidInput

MAX_DEPTH = 128
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"

# This decoder keeps integers of any size, and rejects NaN, 1e999 and lone surrogates.
_decode = msgspec.json.Decoder().decode
_AS_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_LONE_HIGH_SURROGATE = re.compile(rb"\\ud[89ab]..(?!\\ud[c-f])", re.IGNORECASE)
_TYPE_NAMES: dict[type, str] = {
    dict: "object",
    list: "array",
    str: "string",
    int: "integer",
    float: "number",
    Decimal: "number",
    bool: "boolean",
    type(None): "null",
}


def parse_input(text: bytes | str) -> dict[str, Any]:
    """Parses one JSON object, or raises InvalidInput. Empty text means `{}`."""
    try:
        raw = text.encode() if isinstance(text, str) else text
        raw = raw.removeprefix(codecs.BOM_UTF8)
        if len(raw) > 2 * MAX_DEPTH and _is_too_deep(raw):
            raise _invalid(TOO_DEEP)
        data = _decode(raw) if raw and not raw.isspace() else {}
    except RecursionError:
        raise _invalid(TOO_DEEP) from None
    except UnicodeError:
        raise _invalid("not valid UTF-8, or holds a lone surrogate") from None
    except msgspec.ValidationError:
        raise _invalid("holds a number that is not finite or is too large to read") from None
    except msgspec.DecodeError as error:
        raise _invalid(_describe_syntax_error(str(error), raw)) from None
    if type(data) is not dict:
        raise _invalid(f"expected a JSON object, got {json_type(data)}")
    return data


def parse_with_digits(text: bytes | str) -> tuple[dict[str, Any], dict[int, tuple[float, str]]]:
    """Parses a text that `parse_input` accepts, and notes how each float was written, by its id.

    The note holds the float too, so that no other object can get the same id.
    """
    written: dict[int, tuple[float, str]] = {}

    def note(digits: str) -> float:
        number = float(digits)
        written[id(number)] = number, digits
        return number

    raw = (text.encode() if isinstance(text, str) else text).removeprefix(codecs.BOM_UTF8)
    return msgspec.json.Decoder(float_hook=note).decode(raw.strip() or b"{}"), written


def json_type(value: object) -> str:
    """Returns JSON Schema's name for the type of a plain value."""
    return _TYPE_NAMES.get(type(value), type(value).__name__)


def _invalid(reason: str) -> InvalidInput:
    return InvalidInput(f"Invalid input: {reason}", [Violation("", reason)])


def _describe_syntax_error(detail: str, raw: bytes) -> str:
    """Rewords msgspec's message, which is the only record of the error's kind and position."""
    # Near the end of the text, msgspec reports a surrogate without its second half as truncation.
    if "surrogate" in detail or ("truncated" in detail and _LONE_HIGH_SURROGATE.search(raw[-12:])):
        return "a string holds a lone surrogate"
    reason = f"not valid JSON: {detail.removeprefix('JSON is malformed: ')}"
    position = detail.rpartition("(byte ")[2].removesuffix(")")
    if position.isdigit() and raw.startswith((b"NaN", b"Infinity", b"-Infinity"), int(position)):
        reason += "; numbers must be finite"
    return reason


def _is_too_deep(raw: bytes) -> bool:
    """Measures the depth in the text, because building a deep value can take gigabytes."""
    if b"[" not in raw and raw.find(b"{", 1) < 0:
        return False
    if b"\\" in raw:
        raw = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Dropping quotes in pairs keeps every bracket on its side of a string's boundary.
    marks = raw.translate(_AS_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = b"".join(marks.split(b'"')[::2])
    return len(steps) > MAX_DEPTH and MAX_DEPTH + 1 in accumulate(memoryview(steps).cast("b"))
