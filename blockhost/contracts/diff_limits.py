"""Compares the limits on one value: ranges, lengths, patterns and formats."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import jsonschema_rs

from blockhost.contracts.shapes import SCALAR_RULES, Shape, canonical

NOUNS = {
    "null": "null",
    "boolean": "a boolean",
    "integer": "an integer",
    "number": "a number",
    "string": "text",
    "bytes": "bytes",
    "array": "a list",
    "object": "an object",
}
_SIZES = {
    "string": ("Length", "characters"),
    "bytes": ("Length", "base64 characters"),
    "array": ("Items", "items"),
    "object": ("Properties", "keys"),
}
# These only choose a form's widget. Any other format may be enforced.
_WIDGETS = (None, "file", "long-text", "short-text", "textarea", "password", "binary")


def beyond_limits(inner: Shape, outer: Shape) -> Iterator[str]:
    """Names the values that `inner` admits and the limits of `outer` do not."""
    if inner.kind in ("integer", "number"):
        yield from _numbers(inner, outer)
    if inner.kind in _SIZES:
        yield from _sizes(inner, outer)
    if inner.kind in ("string", "bytes"):
        yield from _texts(inner, outer)
    unique = outer.rules.get("uniqueItems") and not inner.rules.get("uniqueItems")
    if inner.kind == "array" and unique:
        yield "a list with repeated items"


def within_limits(value: Any, shape: Shape) -> bool:
    """Returns whether the value is certain to pass the shape's limits.

    It returns False for a format, a list or an object, which it cannot judge.
    """
    if isinstance(value, list | dict):
        return False
    if isinstance(value, str) and shape.rules.get("format") not in _WIDGETS:
        return False
    limits = {key: shape.rules[key] for key in SCALAR_RULES.intersection(shape.rules)}
    try:
        return not limits or jsonschema_rs.is_valid(limits, value)
    except ValueError:  # a pattern in Python's own dialect
        return False


def _numbers(inner: Shape, outer: Shape) -> Iterator[str]:
    noun, whole = NOUNS[inner.kind], inner.kind == "integer"
    if not whole and outer.kind == "integer":
        yield "a number with a fraction"
    for sign, inclusive, exclusive, side in (
        (1, "minimum", "exclusiveMinimum", "below"),
        (-1, "maximum", "exclusiveMaximum", "above"),
    ):
        own = max(
            _floor(inner.rules.get(key), sign, key == exclusive, whole)
            for key in (inclusive, exclusive)
        )
        for key, words in ((inclusive, side + " {}"), (exclusive, "of {} or " + side)):
            if own < _floor(outer.rules.get(key), sign, key == exclusive, whole):
                yield f"{noun} {words.format(outer.rules[key])}"
    if step := outer.rules.get("multipleOf"):
        own_step = inner.rules.get("multipleOf", 1 if whole else None)
        if own_step is None or Fraction(str(own_step)) % Fraction(str(step)):
            yield f"{noun} that is not a multiple of {step}"


def _floor(limit: float | None, sign: int, exclusive: bool, whole: bool) -> tuple[float, bool]:
    """Returns a limit as a lower bound, in a form in which the stricter of two is the greater."""
    if limit is None:
        return -math.inf, False
    if whole:
        return math.floor(sign * limit) + 1 if exclusive else math.ceil(sign * limit), False
    return sign * limit, exclusive


def _sizes(inner: Shape, outer: Shape) -> Iterator[str]:
    suffix, unit = _SIZES[inner.kind]
    noun, least, most = NOUNS[inner.kind], "min" + suffix, "max" + suffix
    if inner.rules.get(least, 0) < outer.rules.get(least, 0):
        size = outer.rules[least]
        yield f"{noun} with no {unit}" if size == 1 else f"{noun} of fewer than {size} {unit}"
    if inner.rules.get(most, math.inf) > outer.rules.get(most, math.inf):
        size = outer.rules[most]
        yield f"{noun} of more than {size} {unit.removesuffix('s') if size == 1 else unit}"


def _texts(inner: Shape, outer: Shape) -> Iterator[str]:
    for key, harmless, words in (
        ("pattern", (None,), "that does not match"),
        ("format", _WIDGETS, "that is not in the format"),
        ("contentEncoding", (None,), "that is not encoded as"),
    ):
        wanted = outer.rules.get(key)
        if wanted not in harmless and wanted != inner.rules.get(key):
            yield f"text {words} {canonical(wanted)}"
