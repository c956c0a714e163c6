"""`convert`: AutoGPT's lenient conversions, except those that would invent a value."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from blockhost.compat.json_text import dumps, loads
from blockhost.compat.type_matching import type_name

# Python's own limit for reading an integer. Without it, "1e999999999" would fill the memory.
_MAX_DIGITS = 4300


class ConversionError(ValueError):
    """The value has no form in the wanted type."""


def convert(value: Any, target_type: Any) -> Any:
    """Converts the value to the type. For a model, plain enum, literal or Any, it is unchanged."""
    try:
        return _convert(value, target_type)
    except ConversionError:
        raise
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        # The cause would quote the value, which may be a secret.
        raise _cannot_convert(value, target_type) from None


def _cannot_convert(value: Any, target: Any) -> ConversionError:
    return ConversionError(f"cannot convert this {type(value).__name__} to {type_name(target)}")


def _convert(value: Any, target: Any) -> Any:
    origin, arguments = get_origin(target) or target, get_args(target)
    if origin is Annotated:
        return _convert(value, arguments[0])
    if origin in (Union, UnionType):
        return _to_union(value, target)
    if origin in _CONTAINERS:
        return _convert_members(_CONTAINERS[origin](value), arguments)
    if origin in _SCALARS:
        return _SCALARS[origin](value)
    if isinstance(origin, type) and issubclass(origin, str) and not isinstance(value, origin):
        return origin(_to_str(value))
    return value


def _to_union(value: Any, target: Any) -> Any:
    members = get_args(target)
    if value is None and NoneType in members:
        return None
    for member in members:
        if member is not NoneType:
            with suppress(ConversionError):
                return convert(value, member)
    raise _cannot_convert(value, target)


def _convert_members(container: Any, arguments: tuple[Any, ...]) -> Any:
    if not arguments:
        return container
    if isinstance(container, dict):
        keys, values = arguments
        return {_convert(key, keys): _convert(item, values) for key, item in container.items()}
    if isinstance(container, tuple) and arguments[-1] is not ...:
        return tuple(_convert(*pair) for pair in zip(container, arguments, strict=True))
    return type(container)(_convert(item, arguments[0]) for item in container)


def _to_str(value: Any) -> str:
    if isinstance(value, list | dict):
        # AutoGPT writes these as the standard library does, with spaces and in ASCII.
        return json.dumps(loads(dumps(value)))
    return value if isinstance(value, str) else dumps(value)


def _to_int(value: Any) -> int:
    if isinstance(value, str):
        value = Decimal(value)
        if value.adjusted() > _MAX_DIGITS:
            raise OverflowError
    return int(value)


def _to_float(value: Any) -> float:
    number = float(value)
    if isinstance(value, str) and not math.isfinite(number):
        raise OverflowError
    return number


def _to_bool(value: Any) -> bool:
    return value.lower() in ("true", "1") if isinstance(value, str) else bool(value)


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.items())
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _to_list(value: Any) -> list[Any]:
    if isinstance(value, str):
        parsed = loads(value.strip(), fallback=None)
        return parsed if isinstance(parsed, list) else [value.strip()]
    return _members(value)


def _to_dict(value: Any) -> dict[Any, Any]:
    parsed = loads(value, fallback=value) if isinstance(value, str) else value
    if isinstance(parsed, dict):
        return parsed
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {"value": parsed}


def _to_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value if isinstance(value, str) else _members(value))


_SCALARS: dict[Any, Callable[[Any], Any]] = {
    str: _to_str,
    int: _to_int,
    float: _to_float,
    bool: _to_bool,
}
_CONTAINERS: dict[Any, Callable[[Any], Any]] = {
    list: _to_list,
    dict: _to_dict,
    tuple: _to_tuple,
    set: lambda value: set(_to_tuple(value)),
}
