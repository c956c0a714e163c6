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
    if has_own_text_form(node):
        return node
    return rule(map_children(node, lambda child: rewrite(child, rule)))


def has_own_text_form(node: Node) -> bool:
    """Returns whether the node is `Base64Bytes` or a similar type, which decodes its own text."""
    function = node["function"].get("function") if type(node.get("function")) is dict else None
    return isinstance(getattr(function, "__self__", None), EncodedBytes)


def keeps_subclasses(node: Node) -> bool:
    """Returns whether the node is marked `SerializeAsAny`."""
    rule = node.get("serialization", {})
    return rule.get("type") == "any" or _name(rule).startswith("SerializeAsAny.")


def has_own_serializer(node: Node) -> bool:
    """Returns whether the node has a serializer that changes how its type is written.

    Pydantic also attaches serializers to paths, URLs, sequences and secrets, which do not count.
    """
    rule = node.get("serialization", {})
    if "function" not in rule:
        return rule.get("type") in ("to-string", "format")
    if rule["function"] is int and _validator_name(node).startswith("ByteSize."):
        return False
    chosen = ("EncodedBytes.", "EncodedStr.", "ImportString.")
    return not is_pydantics(rule["function"]) or _name(rule).startswith(chosen)


def is_generic_secret(node: Node) -> bool:
    """Returns whether the node is a `Secret[T]`, whose serializer is its only trace."""
    return _name(node.get("serialization", {})) == "_serialize_secret"


def is_pydantics(function: object) -> bool:
    """Returns whether a validator or serializer is part of pydantic, and not the author's."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__module__", "")).startswith("pydantic.")


def _validator_name(node: Node) -> str:
    return _name(node["function"]) if type(node.get("function")) is dict else ""


def _name(rule: Node) -> str:
    return str(getattr(rule.get("function"), "__qualname__", ""))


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
