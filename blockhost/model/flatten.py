"""Makes a JSON Schema self-contained, so that its readers need not follow references."""

import copy
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

_DEFS = "#/$defs/"
_COMBINATORS = ("allOf", "anyOf", "oneOf")
HOLDS_LIST = frozenset({*_COMBINATORS, "prefixItems"})
HOLDS_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})
HOLDS_ONE = frozenset(
    {
        "additionalProperties",
        "contains",
        "contentSchema",
        "else",
        "if",
        "items",
        "not",
        "propertyNames",
        "then",
        "unevaluatedItems",
        "unevaluatedProperties",
    }
)


def flatten(schema: Schema) -> Schema:
    """Replaces references by their targets. Only a recursive definition stays in `$defs`."""
    definitions = {_DEFS + name: target for name, target in schema.get("$defs", {}).items()}
    links = {ref: references(target) for ref, target in definitions.items()}
    recursive = [ref for ref in definitions if ref in _reachable(ref, links)]

    def expand(node: Schema, keep: list[str] = recursive) -> Schema:
        ref = node.get("$ref")
        own = _map_subschemas({k: v for k, v in node.items() if not k.startswith("$")}, expand)
        if ref in keep:
            own = {"$ref": ref, **own}
        elif ref in definitions:
            own = {**expand(definitions[ref]), **own}
        _drop_dead_mapping(own, recursive)
        return _dissolve(own)

    flat = expand(schema, keep=[])  # The root shows its properties even if it is recursive.
    if recursive:
        flat["$defs"] = {ref.removeprefix(_DEFS): expand(definitions[ref]) for ref in recursive}
    return flat


def subschemas(schema: Schema) -> list[Schema]:
    """Returns `schema` and every schema inside it. Defaults and other data are not searched."""
    found = [schema]

    def note(child: Schema) -> Schema:
        found.append(child)
        return child

    for node in found:
        _map_subschemas(node, note)
    return found


def references(schema: Schema) -> set[str]:
    return {node["$ref"] for node in subschemas(schema) if "$ref" in node}


def property_schema(schema: Schema, name: str) -> Schema:
    """Returns one property of a flattened schema, with the definitions that it refers to."""
    found: Schema = schema["properties"][name]
    if "$defs" not in schema or not references(found):
        return found
    return {**found, "$defs": schema["$defs"]}


def _map_subschemas(node: Schema, change: Callable[[Schema], Schema]) -> Schema:
    def apply(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    result = {}
    for key, value in node.items():
        if key in HOLDS_ONE:
            result[key] = apply(value)
        elif key in HOLDS_LIST and isinstance(value, list):
            result[key] = [apply(member) for member in value]
        elif (key in HOLDS_MAP or key == "$defs") and isinstance(value, dict):
            result[key] = {name: apply(member) for name, member in value.items()}
        else:
            result[key] = copy.copy(value)
    return result


def _reachable(start: str, links: dict[str, set[str]]) -> set[str]:
    seen: set[str] = set()
    waiting = list(links[start])
    while waiting:
        ref = waiting.pop()
        if ref not in seen:
            seen.add(ref)
            waiting.extend(links.get(ref, ()))
    return seen


def _dissolve(node: Schema) -> Schema:
    """Replaces an `allOf`, `anyOf` or `oneOf` that has a single member by that member."""
    for combinator in _COMBINATORS:
        members = node.get(combinator)
        if isinstance(members, list) and len(members) == 1 and isinstance(members[0], dict):
            del node[combinator]
            node.update(members[0])
    return node


def _drop_dead_mapping(node: Schema, kept: list[str]) -> None:
    """Removes a tagged union's mapping if it points at definitions that have been inlined."""
    tag = node.get("discriminator")
    if isinstance(tag, dict) and any(ref not in kept for ref in tag.get("mapping", {}).values()):
        del tag["mapping"]
