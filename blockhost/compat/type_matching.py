"""`type_match`: checks a value against a type annotation, without converting it."""

from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin


def type_match(value: Any, target_type: Any) -> Any:
    """Returns the value itself, or raises TypeError if it is not of the type."""
    if not _fits(value, target_type):
        raise TypeError(f"expected {type_name(target_type)}, got {type(value).__name__}")
    return value


def type_name(target: Any) -> str:
    return target.__name__ if isinstance(target, type) else str(target)


def _fits(value: Any, target: Any) -> bool:
    origin, arguments = get_origin(target) or target, get_args(target)
    if origin is Annotated:
        return _fits(value, arguments[0])
    if origin in (Union, UnionType):
        return any(_fits(value, member) for member in arguments)
    if origin is Literal:
        return value in arguments
    if origin is Any or not isinstance(origin, type):
        return True
    if not isinstance(value, origin):
        return False
    if isinstance(value, dict) and len(arguments) == 2:
        return all(_fits(k, arguments[0]) and _fits(v, arguments[1]) for k, v in value.items())
    if isinstance(value, tuple) and arguments and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(_fits, value, arguments))
    if isinstance(value, list | tuple | set | frozenset) and arguments:
        return all(_fits(item, arguments[0]) for item in value)
    return True
