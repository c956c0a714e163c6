"""Finds the gaps between two JSON Schemas: what the inner one admits and the outer one does not.

If no gap is reported, every value of the inner schema fits the outer one. The reverse does not
hold: a reported gap may be harmless. We assume that a model's value holds only the fields that the
model declares, unless its schema says otherwise.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from blockhost.contracts.diff_limits import NOUNS, beyond_limits, within_limits
from blockhost.contracts.shapes import (
    OPAQUE_RULES,
    RULES,
    UNEVALUATED,
    Schema,
    Shape,
    admits_anything,
    canonical,
    kind_of,
    same_value,
    shapes_of,
)
from blockhost.model.digest import schema_digest

_ANY_TEXT = {"type": "string"}


class Reason(Enum):
    VALUES = auto()
    """The inner schema admits the values that `what` names."""
    FIELD = auto()
    """Only the inner schema of an input, or the outer schema of an output, has this field."""
    NEW_DEMAND = auto()
    """The outer schema requires this field, and the inner one does not have it."""
    OPTIONAL = auto()
    """The outer schema requires this field, and the inner one lets it be missing."""
    UNCLEAR = auto()
    """The keywords in `what` differ, and there is no telling how."""


@dataclass(frozen=True)
class Gap:
    reason: Reason
    what: str = ""
    path: tuple[str, ...] = ()
    """Steps such as ".name", "[0]", "[]" for any item and "{}" for any value of a map."""
    origin: object = field(default=None, compare=False)
    """Identifies the gap, so that it is reported once however many recursive paths reach it."""
    kind: str = ""
    """Set when the gap is a whole kind of value, such as "array", and not just some values."""

    def below(self, step: str) -> "Gap":
        return replace(self, path=(step, *self.path))


class Comparison:
    """Compares parts of two documents, each of which holds its own `$defs`."""

    def __init__(self, inner: Mapping[str, Any], outer: Mapping[str, Any], is_input: bool) -> None:
        self._inner, self._outer, self._is_input = inner, outer, is_input
        self._same_definitions = _same(
            {"$defs": inner.get("$defs", {})}, {"$defs": outer.get("$defs", {})}
        )
        self._known: dict[tuple[int, int], list[Gap]] = {}

    def gaps(self, inner: Schema, outer: Schema) -> list[Gap]:
        """Returns the gaps between two schemas.

        Both must be parts of the documents, because results are cached by object identity.
        """
        pair = (id(inner), id(outer))
        if pair in self._known:
            return self._known[pair]
        if admits_anything(outer):
            return []
        # A recursive model comes back to this pair, and may then assume that it has no gap.
        earlier = len(self._known)
        self._known[pair] = []
        found: dict[object, Gap] = {}
        for gap in self._union_gaps(inner, outer):
            origin = gap.origin or (pair, gap)
            found.setdefault(origin, replace(gap, origin=origin))
        if found:  # What passed under that assumption must be looked at again.
            for later in list(self._known)[earlier:]:
                if not self._known[later]:
                    del self._known[later]
        self._known[pair] = list(found.values())
        return self._known[pair]

    def _union_gaps(self, inner: Schema, outer: Schema) -> Iterator[Gap]:
        members, choices = shapes_of(inner, self._inner), shapes_of(outer, self._outer)
        if admits_anything(inner) and len({choice.kind for choice in choices}) < 3:
            nouns = " or ".join(dict.fromkeys(NOUNS[choice.kind] for choice in choices))
            yield Gap(Reason.VALUES, f"values other than {nouns}" if nouns else "any value")
            return
        for member in members:
            rivals = [choice for choice in choices if _related(member.kind, choice.kind)]
            if member.values is not None or (rivals and member.kind in ("null", "boolean")):
                yield from self._value_gaps(member, rivals)
            elif not rivals:
                yield Gap(Reason.VALUES, NOUNS[member.kind], kind=member.kind)
            elif all(rival.values is not None for rival in rivals):
                listed = _listing([value for rival in rivals for value in rival.values or ()])
                yield Gap(Reason.VALUES, f"{NOUNS[member.kind]} other than {listed}")
            else:
                yield from self._nearest(member, [each for each in rivals if each.values is None])

    def _value_gaps(self, member: Shape, rivals: list[Shape]) -> Iterator[Gap]:
        values = member.values or ((None,) if member.kind == "null" else (False, True))
        lost = list(values)
        for rival in rivals:
            if not self._unclear(member, rival):
                lost = self._refused(lost, member, rival)
        if lost == [None]:
            yield Gap(Reason.VALUES, "null", kind="null")
        elif lost:
            yield Gap(Reason.VALUES, f"the value{'s' * (len(lost) > 1)} {_listing(lost)}")

    def _refused(self, values: list[Any], source: Shape, rival: Shape) -> list[Any]:
        limits = RULES - {"type", "enum", "const"}
        same_limits = limits.isdisjoint(rival.rules) or self._agree(source, rival, limits)

        def passes(value: Any) -> bool:
            if rival.values is not None and not _is_listed(value, rival.values, texts):
                return False
            if rival.kind == "integer" and kind_of(value) != "integer":
                return False
            return same_limits or within_limits(value, rival)

        texts = set(map(canonical, rival.values or ()))
        return [value for value in values if not passes(value)]

    def _agree(self, inner: Shape, outer: Shape, keywords: frozenset[str]) -> bool:
        one, other = ({k: s.rules[k] for k in keywords if k in s.rules} for s in (inner, outer))
        return _same(one, other) and (self._same_definitions or '"$ref"' not in canonical(other))

    def _nearest(self, member: Shape, rivals: list[Shape]) -> list[Gap]:
        """Returns the gaps between `member` and the alternative that most likely replaced it."""
        outcomes = []
        for rival in rivals:
            if not (gaps := list(self._shape_gaps(member, rival))):
                return []
            outcomes.append((rival.rules.get("title") != member.rules.get("title"), gaps))
        is_other, gaps = min(outcomes, key=lambda outcome: (outcome[0], len(outcome[1])))
        if is_other and member.is_model and (member.tag or len(rivals) > 1):
            title = member.rules.get("title", "untitled")
            return [Gap(Reason.VALUES, f"the variant {canonical(title)}")]
        return gaps

    def _shape_gaps(self, inner: Shape, outer: Shape) -> Iterator[Gap]:
        if keywords := self._unclear(inner, outer):
            yield Gap(Reason.UNCLEAR, ", ".join(sorted(keywords)))
        yield from (Gap(Reason.VALUES, what) for what in beyond_limits(inner, outer))
        if inner.kind == "array":
            yield from self._item_gaps(inner, outer)
        elif inner.kind == "object":
            yield from self._field_gaps(inner, outer)
            yield from self._other_key_gaps(inner, outer)

    def _unclear(self, inner: Shape, outer: Shape) -> set[str]:
        """Returns the keywords of `outer` that we cannot compare, unless `inner` has the same."""
        keywords = {*OPAQUE_RULES, "contentSchema"}.intersection(outer.rules)
        compared = OPAQUE_RULES | keywords
        patterns = [shape.rules.get("patternProperties", {}).keys() for shape in (inner, outer)]
        # Patterns decide which rule a key falls under, so they are followed only in plain maps.
        are_maps = not inner.fields and not outer.fields
        is_simple = are_maps and patterns[0] == patterns[1]
        if not is_simple and (patterns[1] or (patterns[0] and outer.fields)):
            keywords, compared = keywords | {"patternProperties"}, RULES
        if keywords & UNEVALUATED:
            compared = RULES
        return set() if not keywords or self._agree(inner, outer, compared) else keywords

    def _item_gaps(self, inner: Shape, outer: Shape) -> Iterator[Gap]:
        leading = max(len(shape.rules.get("prefixItems", ())) for shape in (inner, outer))
        for index in range(leading + 1):
            if index < inner.rules.get("maxItems", math.inf):
                step = f"[{index}]" if index < leading else "[]"
                yield from self._below(step, _item(inner, index), _item(outer, index))

    def _field_gaps(self, inner: Shape, outer: Shape) -> Iterator[Gap]:
        for name in {**inner.fields, **outer.fields, **dict.fromkeys(sorted(outer.required))}:
            step = field_step(name)
            known, wanted = name in inner.fields, name in outer.fields
            # A removed field matters only if callers know of it. They know the inner schema of an
            # input and the outer schema of an output.
            if inner.is_model and outer.is_model and known != wanted and known == self._is_input:
                yield Gap(Reason.FIELD, path=(step,))
                continue
            if name in outer.required - inner.required:
                yield Gap(Reason.OPTIONAL if known else Reason.NEW_DEMAND, path=(step,))
            own = inner.fields.get(name, _other_values(inner, not inner.is_model))
            yield from self._below(step, own, outer.fields.get(name, _other_values(outer, True)))

    def _other_key_gaps(self, inner: Shape, outer: Shape) -> Iterator[Gap]:
        # The host drops unknown fields of a model, so a caller may have been sending some.
        own = _other_values(inner, self._is_input or not inner.is_model)
        allowed = _other_values(outer, True)
        if allowed is False and own is not False:
            yield Gap(Reason.VALUES, "fields that it does not declare")
        else:
            yield from self._below("{}", own, allowed)
        for pattern, schema in inner.rules.get("patternProperties", {}).items():
            rival = outer.rules.get("patternProperties", {}).get(pattern, allowed)
            yield from self._below("{}", schema, rival)
        if "propertyNames" in outer.rules:
            keys = [inner.rules.get("propertyNames", _ANY_TEXT), outer.rules["propertyNames"]]
            for gap in self.gaps(*keys):
                # A key is always text, so it does not matter which other kinds a schema admits.
                if gap.kind in ("", "string", "bytes"):
                    yield replace(gap, what=f"{gap.what} as a key")

    def _below(self, step: str, inner: Schema, outer: Schema) -> list[Gap]:
        return [gap.below(step) for gap in self.gaps(inner, outer)]


def field_step(name: str) -> str:
    return f".{name}" if name.isidentifier() else f".{json.dumps(name, ensure_ascii=False)}"


def _same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return schema_digest(one, {}) == schema_digest(other, {})


def _related(one: str, other: str) -> bool:
    return one == other or {one, other} == {"integer", "number"}


def _is_listed(value: Any, listed: tuple[Any, ...], texts: set[str]) -> bool:
    """Returns whether the value is among `listed`, whose canonical JSON is in `texts`.

    The set avoids searching a long enum. A search is needed only for a value that may hold a
    number, since 1 and 1.0 are equal.
    """
    if canonical(value) in texts:
        return True
    return not isinstance(value, str) and any(same_value(value, own) for own in listed)


def _item(shape: Shape, index: int) -> Schema:
    leading = shape.rules.get("prefixItems", ())
    item: Schema = leading[index] if index < len(leading) else shape.rules.get("items", True)
    return item


def _other_values(shape: Shape, unless_stated: bool) -> Schema:
    others: Schema = shape.rules.get("additionalProperties", unless_stated)
    return others


def _listing(values: list[Any], most: int = 10) -> str:
    shown = ", ".join(canonical(value)[:80] for value in values[:most])
    return shown + (f" and {len(values) - most} more" if len(values) > most else "")
