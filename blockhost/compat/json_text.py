"""`backend.util.json`: writes any value that a block may yield, and reads strictly."""

import json
from datetime import timedelta
from json import JSONDecodeError
from typing import Any, NoReturn

import msgspec

from blockhost.compat.type_matching import type_match
from blockhost.sdk.values.encoding import Encoding

_UNSET: Any = object()


class _Encoding(Encoding):
    def plain(self, value: Any, depth: int = 0) -> Any:
        # Blocks send this text to services that expect what AutoGPT sends: seconds.
        if isinstance(value, timedelta):
            return value.total_seconds()
        return super().plain(value, depth)


def to_dict(data: Any) -> Any:
    """Returns the value as dicts, lists, strings, numbers and None, with secrets masked."""
    return _Encoding().plain(data)


def dumps(data: Any, *ignored: Any, indent: int | str | None = None, **options: Any) -> str:
    """Returns compact JSON, or JSON indented by two spaces. Other options are ignored."""
    plain = to_dict(data)
    try:
        text = msgspec.json.encode(plain)
    except TypeError:  # Only the standard library accepts True, False or None as a key.
        text = msgspec.json.encode(json.loads(json.dumps(plain)))
    if indent is not None or (ignored and ignored[0] is not None):
        text = msgspec.json.format(text, indent=2)
    return text.decode()


def loads(
    data: str | bytes, target_type: Any = None, fallback: Any = _UNSET, **ignored: Any
) -> Any:
    """Parses JSON. For other text it returns `fallback` if given, or raises JSONDecodeError."""
    try:
        value = _parse(data)
    except JSONDecodeError:
        if fallback is _UNSET:
            raise
        return fallback
    if target_type is None:
        return value
    return type_match(value, target_type)


def _parse(data: str | bytes) -> Any:
    try:
        text = data.removeprefix("\ufeff") if isinstance(data, str) else data
        return json.loads(text, parse_constant=_refuse_constant)
    except JSONDecodeError:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise JSONDecodeError(str(error), "", 0) from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def validate_with_jsonschema(schema: dict[str, Any], data: Any) -> str | None:
    """Returns what is wrong with `data`, or None. The message never quotes the value."""
    from blockhost.model.violations import summarize
    from blockhost.sdk.values.pin_check import PinCheck

    fault = PinCheck(schema).fault(Encoding(for_wire=True).plain(data))
    return summarize([fault]) if fault else None
