"""A cache for what is worked out once for each class.

A block may define a class in every run, as by writing `Input` inside `__init__`. An ordinary cache
would keep each such class alive, and so would a weak one, because most results refer to their
class. These results are kept on the class itself, and are freed with it.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_ATTRIBUTE = "__blockhost_cache__"


class _Results(dict[object, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves the results out when a library such as cloudpickle copies the class."""
        return dict, ()


def class_cache(function: Function) -> Function:
    """Caches a function whose first argument is a class. Pass all arguments by position."""

    @functools.wraps(function)
    def cached(cls: type, *rest: object) -> Any:
        key = (function, rest) if rest else function
        try:
            return cls.__dict__[_ATTRIBUTE][key]
        except KeyError:
            pass
        result = function(cls, *rest)
        if _ATTRIBUTE not in cls.__dict__:
            type.__setattr__(cls, _ATTRIBUTE, _Results())
        return cls.__dict__[_ATTRIBUTE].setdefault(key, result)

    # Each run looks several results up, and a function with no `*rest` is called twice as fast.
    @functools.wraps(function)
    def cached_by_class(cls: type) -> Any:
        try:
            return cls.__dict__[_ATTRIBUTE][function]
        except KeyError:
            return cached(cls)

    takes_more = len(inspect.signature(function).parameters) > 1
    return cast(Function, cached if takes_more else cached_by_class)
