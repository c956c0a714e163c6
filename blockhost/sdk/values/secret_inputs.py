"""Finds the texts in an input that must stay out of errors and logs."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from blockhost.sdk.fields import BlockSecret
from blockhost.sdk.values.core_schemas import Node, children, descendants, is_generic_secret

_SECRET_TYPES = (SecretStr, SecretBytes, Secret, BlockSecret)
_ARRAYS = (list, tuple, set, frozenset)


class SecretFinder:
    """Finds secrets by following a model's schema through raw input, which may be invalid."""

    def __init__(self, schema: Node) -> None:
        self._schema = schema
        nodes = list(descendants(schema))
        self._definitions = {node["ref"]: node for node in nodes if "ref" in node}
        self.has_secrets = any(map(_is_secret, nodes))
        # For each node, the children that lead to a secret. Other data is never searched.
        self._toward_secrets: dict[int, list[Node]] = {}
        if self.has_secrets:
            self._trace(nodes)

    def texts(self, data: Any) -> list[str]:
        found: dict[str, None] = {}
        seen = set()
        waiting = [(self._schema, data)] if self.has_secrets else []
        while waiting:
            node, value = waiting.pop()
            if (id(node), id(value)) in seen:
                continue
            seen.add((id(node), id(value)))
            if _is_secret(node):
                found.update(dict.fromkeys(_texts_in(value)))
                continue
            for child in self._toward_secrets.get(id(node), ()):
                waiting.extend((child, part) for part in _parts(node, child, value))
        return [text for text in found if text]

    def _trace(self, nodes: list[Node]) -> None:
        below = {id(node): self._below(node) for node in nodes}
        leads = {id(node) for node in nodes if _is_secret(node)}
        count = 0
        while count != len(leads):
            count = len(leads)
            leads |= {key for key, inner in below.items() if any(id(n) in leads for n in inner)}
        self._toward_secrets = {key: [n for n in below[key] if id(n) in leads] for key in leads}

    def _below(self, node: Node) -> list[Node]:
        if node.get("type") == "definition-ref":
            return [self._definitions[node["schema_ref"]]]
        return [node["schema"]] if node.get("type") == "definitions" else children(node)


def _field_keys(name: str, field: Node) -> list[str]:
    """Returns the keys under which a field's value may arrive, its aliases first."""
    alias = field.get("validation_alias", [])
    if isinstance(alias, str):
        return [alias, name]
    paths = alias if alias and isinstance(alias[0], list) else [alias]
    return [*(path[0] for path in paths if path), name]


def _is_secret(node: Node) -> bool:
    if node.get("type") == "is-instance":
        return isinstance(node["cls"], type) and issubclass(node["cls"], _SECRET_TYPES)
    extra = node.get("metadata", {}).get("pydantic_js_extra")
    if isinstance(extra, dict) and extra.get("secret"):
        return True
    return is_generic_secret(node)


def _parts(node: Node, child: Node, value: Any) -> list[Any]:
    """Returns the parts of `value` that `child` describes."""
    if node.get("type") in ("model-fields", "typed-dict", "dataclass-args"):
        return _field_values(node["fields"], child, value)
    if isinstance(value, _ARRAYS) and "items_schema" in node:
        return list(value)
    if isinstance(value, Mapping) and "values_schema" in node:
        return list(value.values() if child is node["values_schema"] else value)
    return [value]


def _field_values(fields: Any, field: Node, value: Any) -> list[Any]:
    entries = vars(value) if isinstance(value, BaseModel) else value
    if not isinstance(entries, Mapping):
        return []
    names = [n for n in fields if fields[n] is field] if type(fields) is dict else []
    keys = [key for name in names or [field.get("name", "")] for key in _field_keys(name, field)]
    given = [entries[key] for key in keys if entries.get(key) is not None]
    return given or [field.get("schema", {}).get("default")]


def _texts_in(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, _SECRET_TYPES):
            waiting.append(value.get_secret_value())
        elif isinstance(value, str):
            yield from (value, value.strip())
        elif isinstance(value, bytes):
            yield value.decode(errors="ignore")
        elif isinstance(value, Mapping):
            waiting.extend(value.values())
        elif isinstance(value, _ARRAYS):
            waiting.extend(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            yield str(value)
