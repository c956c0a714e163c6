"""Finds the instances of subclasses inside a model, whose own fields pydantic silently drops."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, cycle, islice, repeat
from typing import Any

from blockhost.sdk.values.core_schemas import Node, has_own_serializer, keeps_subclasses
from blockhost.sdk.values.declared_types import (
    ANY,
    ARRAYS,
    RECORDS,
    UNIONS,
    DeclaredTypes,
    is_instance,
    items_of,
    members_of,
)

# Searching costs more than encoding, and only serves a warning. So after this many values of a
# model only one in this many is searched, and after this many items of a collection only one of
# each class.
_SAMPLE = 100


class NestedSubclasses:
    """Searches the values of one declared model."""

    def __init__(self, types: DeclaredTypes, model: Node) -> None:
        self._types = types
        self._model = model
        self._classes = self._classes_inside(model)
        seldom = cycle([False] * (_SAMPLE - 1) + [True])
        self.turns = chain(repeat(True, _SAMPLE), seldom) if self._classes else repeat(False)
        """Whether to search each next value. Asking an iterator costs less than a call."""

    def find(self, value: Any) -> Iterable[tuple[Any, Node]]:
        """Returns instances of subclasses inside the value, each with the type declared for it."""
        if not any(map(type.__subclasses__, self._classes)):
            return ()
        return self._in_record(self._model, value)

    def _classes_inside(self, model: Node) -> set[type]:
        found: dict[int, Node] = {}
        waiting = [model]
        for record in waiting:
            for _, declared in self._fields(record):
                for node in self._types.reachable(declared):
                    if node["type"] in RECORDS and id(node) not in found:
                        found[id(node)] = node
                        waiting.append(node)
        return {node["cls"] for node in found.values() if node["type"] != "typed-dict"}

    def _fields(self, record: Node) -> list[tuple[str, Node]]:
        if has_own_serializer(record):
            return []
        if record.get("root_model"):
            return [("root", record["schema"])]
        # A computed field has the type ANY, and reading it would run the author's code again.
        fields = self._types.fields(record)
        return [(f.name, f.schema) for f in fields if f.sent_as and f.schema is not ANY]

    def _in_record(self, record: Node, value: Any) -> Iterator[tuple[Any, Node]]:
        for name, declared in self._fields(record):
            item = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
            yield from self._in(declared, item)

    def _in(self, node: Node, value: Any) -> Iterator[tuple[Any, Node]]:
        kind = node["type"]
        is_scalar = isinstance(value, str | int | float | None)
        if is_scalar or keeps_subclasses(node) or has_own_serializer(node):
            return
        if inner := node["schema"] if kind == "nullable" else self._types.inside(node):
            yield from self._in(inner, value)
        elif kind in UNIONS:
            members = members_of(node)
            if (index := self._types.best(members, value)) is not None:
                yield from self._in(members[index], value)
        elif kind in ARRAYS and isinstance(value, list | tuple | set | frozenset | deque):
            first, others = items_of(node)
            for declared, item in zip(chain(first, repeat(others)), _sample(value), strict=False):
                yield from self._in(declared, item)
        elif "values_schema" in node and isinstance(value, Mapping):
            for item in _sample(value.values()):
                yield from self._in(node["values_schema"], item)
        elif kind == "typed-dict":
            yield from self._in_record(node, value)
        elif kind in RECORDS and is_instance(value, node):
            if type(value) is not node["cls"]:
                yield value, node
            yield from self._in_record(node, value)


def _sample(items: Collection[Any]) -> Iterable[Any]:
    if len(items) <= _SAMPLE:
        return items
    return chain(islice(items, _SAMPLE), dict(zip(map(type, items), items, strict=True)).values())
