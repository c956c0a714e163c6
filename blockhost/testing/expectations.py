"""Comparing outputs with `test_output`, and showing how they differ."""

import ast
import difflib
import inspect
import linecache
import pprint
from collections.abc import Sequence
from contextlib import suppress
from types import FunctionType, UnionType
from typing import Any

from blockhost.model.outcome import ErrorCode, Failure, RunFailed

Pair = tuple[Any, Any]

_WIDTH = 100
_MAX_DIFFERENCES = 10
_MAX_DIFF_LINES = 30
# difflib is quadratic, so it only gets this many lines from the first one that differs.
_MAX_COMPARED_LINES = 300


class Comparison:
    """Judges each output as it is yielded, since the block may change the object afterwards."""

    def __init__(self, expected: Sequence[Pair]) -> None:
        self._expected = expected
        self.count = 0
        self.differences: list[str] = []
        self.gave_up = False

    def take(self, pin: str, value: object, *_: object) -> None:
        self.count += 1
        if self.count > len(self._expected):
            difference = f"was not expected\n  got       {_pair(pin, value)}"
        else:
            difference = _difference(self._expected[self.count - 1], pin, value)
        if difference:
            self.differences.append(f"output {self.count} {difference}")
        if len(self.differences) >= _MAX_DIFFERENCES:  # It may never stop yielding.
            self.gave_up = True
            self.differences.append(f"stopped after {_MAX_DIFFERENCES} differences")
            raise RunFailed(Failure(ErrorCode.INTERNAL, "stopped"))

    def finish(self) -> None:
        missing = self._expected[self.count :][:_MAX_DIFFERENCES]
        for number, (pin, value) in enumerate(missing, self.count + 1):
            self.differences.append(f"output {number} is missing\n  expected  {_pair(pin, value)}")


def _difference(expected: Pair, pin: str, value: object) -> str:
    wanted_pin, wanted = expected
    fault = ""
    try:
        same_pin = _matches(pin, wanted_pin)
        if same_pin and _matches(value, wanted):
            return ""
    except Exception as error:
        same_pin, fault = False, f"\n  the check raised {type(error).__name__}: {error}"
    if same_pin and not _is_check(wanted) and max(len(_repr(wanted)), len(_repr(value))) > _WIDTH:
        lines = _diff(_lines(wanted), _lines(value))
        if lines:
            return f"differs on {pin!r} (- expected, + got)\n  " + "\n  ".join(lines)
    return f"differs\n  expected  {_pair(*expected)}\n  got       {_pair(pin, value)}{fault}"


def _matches(value: object, expected: Any) -> bool:
    with suppress(Exception):  # An array's `==` has no truth value.
        if value == expected:
            return True
    if isinstance(expected, type | UnionType):
        return isinstance(value, expected)
    verdict = callable(expected) and expected(value)
    if inspect.iscoroutine(verdict):  # It would be true whatever the value.
        verdict.close()
        raise TypeError("a check cannot be async")
    return bool(verdict)


def _is_check(expected: object) -> bool:
    return callable(expected) or isinstance(expected, UnionType)


def _pair(pin: object, value: object) -> str:
    return f"{_brief(pin)}, {_brief(value)}"


def _brief(value: object) -> str:
    if isinstance(value, type):
        return f"an instance of {value.__name__}"
    text = _function_text(value) if isinstance(value, FunctionType) else _repr(value)
    return text if len(text) <= 3 * _WIDTH else f"{text[: 3 * _WIDTH]} ..."


def _repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


def _function_text(function: FunctionType) -> str:
    code = function.__code__
    if code.co_name == "<lambda>":
        with suppress(SyntaxError):
            nodes = ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
            found = [
                n for n in nodes if isinstance(n, ast.Lambda) and n.lineno == code.co_firstlineno
            ]
            if len(found) == 1:
                return ast.unparse(found[0])
    return f"what {code.co_name} on line {code.co_firstlineno} accepts"


def _lines(value: object) -> list[str]:
    try:
        text = pprint.pformat(value, width=_WIDTH - 10)
    except Exception:
        text = _repr(value)
    lines = text.splitlines()
    return [line[at : at + _WIDTH] for line in lines for at in range(0, len(line), _WIDTH)]


def _diff(expected: list[str], got: list[str]) -> list[str]:
    pairs = enumerate(zip(expected, got, strict=False))
    first = next((n for n, (a, b) in pairs if a != b), min(len(expected), len(got)))
    window = slice(max(first - 2, 0), first + _MAX_COMPARED_LINES)
    diff = list(difflib.unified_diff(expected[window], got[window], n=2, lineterm=""))[3:]
    lines = ["..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in diff]
    return lines if len(lines) <= _MAX_DIFF_LINES else [*lines[:_MAX_DIFF_LINES], "..."]
