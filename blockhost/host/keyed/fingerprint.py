"""Hashes a request, so that the store can recognise it again without holding it.

Anyone who reads the store can test guesses against a hash. Secrets are therefore left out of it,
which also lets them rotate between retries. The idempotency key salts it, so that equal inputs do
not show as equal.
"""

import codecs
import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec

from blockhost.model.catalog import BlockDescription
from blockhost.model.files import has_files
from blockhost.model.run import Input, RunSpec

HASH_BYTES = 16
# An input with more values than this is not built, since that could take gigabytes.
_MAX_VALUES = 200_000

# A number with a fraction keeps its text, so that nothing is rounded.
_decode = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_encode = msgspec.json.Encoder(order="sorted").encode

Schema = dict[str, Any]


class Fingerprints:
    """Hashes the requests for one block. Changing a hash makes stored keys refuse their retries."""

    def __init__(self, block: BlockDescription) -> None:
        self.block = block
        self.takes_files = has_files(block.input_schema)
        self._root = block.input_schema
        self._known: dict[int, bool] = {}
        self._has_secrets = self._may_hold_secret(self._root)

    def of(self, key: bytes, spec: RunSpec, input: Input) -> bytes:
        named = (self.block.id, spec.context.user_id, sorted(spec.credentials.items()))
        head = msgspec.msgpack.encode((key, *named, sorted(spec.inline_credentials)))
        digest = hashlib.sha256(head)
        digest.update(self._canonical(input))
        return digest.digest()[:HASH_BYTES]

    def _canonical(self, input: Input) -> bytes:
        """Returns the same bytes for inputs that differ only in spacing, escapes or key order."""
        text = input.encode(errors="surrogatepass") if isinstance(input, str) else bytes(input)
        text = text.removeprefix(codecs.BOM_UTF8)
        if not text or text.isspace():
            return b"{}"
        try:
            if len(text) > _MAX_VALUES and sum(map(text.count, (b",", b"[", b"{"))) > _MAX_VALUES:
                return self._compact(text)
            value = _decode(text)
            return _encode(self._hidden(value, [self._root]) if self._has_secrets else value)
        except (ValueError, RecursionError, msgspec.MsgspecError):
            # A worker rejects such an input too, which frees the key.
            return b"" if self._has_secrets else text

    def _compact(self, text: bytes) -> bytes:
        """Removes only the spacing, and every top-level field that could hold a secret."""
        if not self._has_secrets:
            return msgspec.json.format(text, indent=-1)
        fields = sorted(
            name
            for node in self._alternatives([self._root])
            for name, schema in node.get("properties", {}).items()
            if not self._may_hold_secret(schema)
        )
        names = {f"field{n}": name for n, name in enumerate(dict.fromkeys(fields))}
        columns = [(name, msgspec.Raw, msgspec.Raw(b"null")) for name in names]
        kept = msgspec.json.decode(text, type=msgspec.defstruct("Kept", columns, rename=names))
        return msgspec.json.format(msgspec.json.encode(kept), indent=-1)

    def _hidden(self, value: Any, schemas: list[Any]) -> Any:
        """Returns the value with null for each part that any of these schemas calls a secret."""
        if not any(map(self._may_hold_secret, schemas)):
            return value
        nodes = self._alternatives(schemas)
        if any(map(_is_secret, nodes)):
            return None
        if isinstance(value, dict):
            return {k: self._hidden(v, list(_of_property(nodes, k))) for k, v in value.items()}
        if isinstance(value, list):
            return [self._hidden(v, list(_of_item(nodes, n))) for n, v in enumerate(value)]
        return value

    def _alternatives(self, schemas: list[Any]) -> list[Schema]:
        found: dict[int, Schema] = {}
        while schemas:
            node = schemas.pop()
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                for keyword in ("anyOf", "oneOf", "allOf"):
                    schemas += node.get(keyword, ())
                if isinstance(target := node.get("$ref"), str):
                    name = target.rpartition("/")[2]
                    schemas.append(self._root.get("$defs", {}).get(name, self._root))
        return list(found.values())

    def _may_hold_secret(self, schema: Any) -> bool:
        if id(schema) not in self._known:
            self._known[id(schema)] = self._leads_to_secret(schema, set())
        return self._known[id(schema)]

    def _leads_to_secret(self, schema: Any, seen: set[int]) -> bool:
        for node in self._alternatives([schema]):
            if id(node) not in seen:
                seen.add(id(node))
                below = [
                    *node.get("properties", {}).values(),
                    *node.get("patternProperties", {}).values(),
                    *node.get("prefixItems", ()),
                    node.get("additionalProperties"),
                    node.get("items"),
                ]
                if _is_secret(node) or any(self._leads_to_secret(each, seen) for each in below):
                    return True
        return False


def _is_secret(node: Schema) -> bool:
    return bool(node.get("secret") or node.get("writeOnly") or node.get("format") == "password")


def _of_property(nodes: list[Schema], name: str) -> Iterator[Any]:
    for node in nodes:
        yield node.get("properties", {}).get(name, node.get("additionalProperties"))
        yield from node.get("patternProperties", {}).values()


def _of_item(nodes: list[Schema], index: int) -> Iterator[Any]:
    for node in nodes:
        first = node.get("prefixItems", ())
        yield first[index] if index < len(first) else node.get("items")
