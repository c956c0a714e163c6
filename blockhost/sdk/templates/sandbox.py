"""Adds limits on time and size to Jinja's sandbox, which only guards Python's internals.

Time is checked at every loop step, call and filter. Size is checked after each operation that
can grow a value, and beforehand where one step could ask for gigabytes.
"""

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.filters import do_format
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

MAX_ITEMS = 10_000
MAX_POWER_OPERAND = 1_000
MAX_SIZE = 32 * 1024 * 1024
_MAX_INTEGER_BITS = 100_000
_MAX_CACHED_TEMPLATE = 16 * 1024

_REMOVED_FILTERS = ("pprint", "tojson", "urlize", "xmlattr")
# Filters and methods whose number argument is a width, a count or a precision.
_TAKES_A_WIDTH = frozenset(
    {"batch", "center", "expandtabs", "indent", "ljust", "rjust", "round", "slice"}
    | {"to_bytes", "zfill"}
)
_PERCENT_FIELD = re.compile(r"%(?:%|(?:\([^)]{0,100}\))?([-+#*. \d]*))")
_BRACE_FIELD = re.compile(r"\{[^{}:]*:([^{}]*\{?)")


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    def expire(self) -> None:
        self._end = -math.inf

    def check(self) -> None:
        if time.monotonic() > self._end:
            raise SecurityError(f"rendering timed out after {self._seconds} seconds")


_deadline: ContextVar[Deadline] = ContextVar("template_deadline")


def render(template: str, values: Mapping[str, Any], deadline: Deadline, *settings: bool) -> str:
    _deadline.set(deadline)
    try:
        build = _compile_cached if len(template) <= _MAX_CACHED_TEMPLATE else _compile
        return build(template, *settings).render(values)
    except TemplateSyntaxError as error:
        raise ValueError(f"Template error on line {error.lineno}: {error.message}") from error
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"Template error: {error}") from error


def _compile(template: str, *settings: bool) -> Template:
    sandbox = _sandbox(*settings)
    return sandbox.from_string(_AddChecks().visit(sandbox.parse(template)).set_environment(sandbox))


_compile_cached = lru_cache(maxsize=128)(_compile)


class _AddChecks(NodeTransformer):
    """Sends loops and `~` through filters that check limits, since Jinja has no hook for them."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _through("_paced", node.iter)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        self.generic_visit(node)
        return _through("_sized", node)


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _paced(items: Iterable[Any]) -> Iterator[Any]:
    check = _deadline.get().check
    for item in items:
        check()
        yield item


def _check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise SecurityError(f"a value is over the size limit of {MAX_SIZE:,}")


def _sized(value: Any) -> Any:
    if isinstance(value, str | bytes | list | tuple):
        _check_size(len(value))
    elif isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        raise SecurityError("a number is too large")
    return value


def _check_count(count: int, what: str) -> None:
    if count > MAX_ITEMS:
        raise SecurityError(f"{what} is too large: the limit is {MAX_ITEMS:,}")


def _check_pattern(pattern: Any, field: re.Pattern[str]) -> None:
    text = pattern.decode("latin-1") if isinstance(pattern, bytes) else pattern
    for specification in field.findall(text) if isinstance(text, str) else ():
        if specification.endswith("{") or (field is _PERCENT_FIELD and "*" in specification):
            raise SecurityError("a format's width must be written as a number")
        for digits in re.findall(r"\d+", specification):
            _check_count(int(digits), "a format's width")


def _check_arguments(name: str, arguments: list[Any]) -> None:
    """Checks the limits before a filter or method is called. `arguments[0]` is its subject."""
    _deadline.get().check()
    texts = [argument for argument in arguments if isinstance(argument, str | bytes)]
    if name in _TAKES_A_WIDTH:
        for argument in arguments[1:]:
            if isinstance(argument, int):
                _check_count(abs(argument), f"the argument of {name}")
    elif name == "replace" and len(texts) == 3:
        subject: Any = texts[0]
        _check_size(subject.count(texts[1]) * len(texts[2]))
    elif name == "join":
        _check_size(math.prod(len(part) for part in arguments[:2] if hasattr(part, "__len__")))


def _limited(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters take Jinja's context or environment before their subject.
    subject = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def limited(*args: Any, **kwargs: Any) -> Any:
        _check_arguments(name, [*args[subject:], *kwargs.values()])
        return _sized(function(*args, **kwargs))

    return limited


def _range(*args: int) -> range:
    items = range(*args)
    _check_count(len(items[: MAX_ITEMS + 1]), "the range")
    return items


def _format(subject: Any, *args: Any, **kwargs: Any) -> Any:
    """Formats in AutoGPT's order, `3.14 | format("%.1f")`, or Jinja's, `"%.1f" | format(3.14)`."""
    if isinstance(subject, str) and "%" in subject and (args or kwargs):
        _check_pattern(subject, _PERCENT_FIELD)
        return do_format(subject, *args, **kwargs)
    if not args or not args[0]:
        return subject
    _check_pattern(args[0], _PERCENT_FIELD)
    if isinstance(subject, str):
        subject = int(subject) if subject.strip().lstrip("-").isdecimal() else float(subject)
    return str(args[0]) % (subject,)


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def concat(self, pieces: Iterable[str]) -> str:
        kept, size = [], 0
        for piece in pieces:
            size += len(piece)
            _check_size(size)
            kept.append(piece)
        return "".join(kept)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and max(abs(left), abs(right)) > MAX_POWER_OPERAND:
            raise SecurityError(f"a power is too large: the limit is {MAX_POWER_OPERAND:,}")
        if operator == "*":
            for items, times in ((left, right), (right, left)):
                if isinstance(items, str | bytes | list | tuple) and isinstance(times, int):
                    _check_count(len(items) * times, "a repetition")
        if operator == "%":
            _check_pattern(left, _PERCENT_FIELD)
        return _sized(super().call_binop(context, operator, left, right))

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if wrapped := super().wrap_str_format(value):
            _check_pattern(value.__self__, _BRACE_FIELD)
        return wrapped

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        subject = None if isinstance(function, Undefined) else getattr(function, "__self__", None)
        name = "" if subject is None else getattr(function, "__name__", "")
        _check_arguments(name, [subject, *args, *kwargs.values()])
        result = super().call(context, function, *args, **kwargs)
        _sized(subject)  # `items.extend(items)` grows its subject and returns nothing.
        return _sized(result)


@cache
def _sandbox(autoescape: bool, strict: bool, keep_trailing_newline: bool) -> _Sandbox:
    sandbox = _Sandbox(
        autoescape=autoescape,
        undefined=StrictUndefined if strict else Undefined,
        keep_trailing_newline=keep_trailing_newline,
        # The optimiser would keep large computed constants in the template cache.
        optimized=False,
    )
    sandbox.globals = {"range": _range}
    filters: dict[str, Callable[..., Any]] = {**sandbox.filters, "format": _format}
    sandbox.filters = {
        name: _limited(name, function)
        for name, function in filters.items()
        if name not in _REMOVED_FILTERS
    } | {"_paced": _paced, "_sized": _sized}
    return sandbox
