"""Reads and rewrites pydantic's core schemas.

The host's rules for bytes and floats must hold inside any model that a block uses, including a
vendor's. Pydantic's configuration does not reach into nested models, so we build validators and
serializers of our own from a changed copy of the schema.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import EncodedBytes

Node = dict[str, Any]
Built = TypeVar("Built")

_CHILD_KEYS = frozenset(
    {
        "arguments_schema",
        "choices",
        "computed_fields",
        "definitions",
        "extras_schema",
        "fields",
        "items_schema",
        "json_schema",
        "keys_schema",
        "lax_schema",
        "python_schema",
        "return_schema",
        "schema",
        "serialization",
        "steps",
        "strict_schema",
        "values_schema",
    }
)


def core_schema_of(model: Any) -> Node:
    # A model with forward references holds a stand-in that builds the schema when it is read.
    return dict(model.__pydantic_core_schema__)


def map_children(node: Node, change: Callable[[Node], Node]) -> Node:
    """Returns a copy of `node` with `change` applied to each node directly inside it."""

    def apply(child: Any) -> Any:
        if isinstance(child, list | tuple):
            return type(child)(map(apply, child))
        return change(child) if isinstance(child, dict) else child

    copy = dict(node)
    for key in _CHILD_KEYS.intersection(node):
        child = node[key]
        if key in ("fields", "choices") and isinstance(child, dict):
            copy[key] = {name: apply(member) for name, member in child.items()}
        else:
            copy[key] = apply(child)
    return copy


def children(node: Node) -> list[Node]:
    found: list[Node] = []

    def note(child: Node) -> Node:
        found.append(child)
        return child

    map_children(node, note)
    return found


def descendants(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from descendants(child)


def rewrite(node: Node, rule: Callable[[Node], Node]) -> Node:
    """Returns a copy of `node` with `rule` applied to every node, innermost first."""
    function = node["function"].get("function") if type(node.get("function")) is dict else None
    if isinstance(getattr(function, "__self__", None), EncodedBytes):
        return node  # Base64Bytes and similar types have a text form of their own.
    return rule(map_children(node, lambda child: rewrite(child, rule)))


def build(factory: Callable[[Any], Built], schema: Node) -> Built:
    """Builds a validator or a serializer that follows `schema` inside nested models too.

    For a class that is marked complete, pydantic-core reuses the class's own and ignores the
    schema. Clearing the mark meanwhile is how pydantic itself forces a rebuild.
    """
    classes = {node["cls"] for node in descendants(schema) if isinstance(node.get("cls"), type)}
    complete = [cls for cls in classes if vars(cls).get("__pydantic_complete__")]
    try:
        for cls in complete:
            cls.__pydantic_complete__ = False
        return factory(schema)
    finally:
        for cls in complete:
            cls.__pydantic_complete__ = True
