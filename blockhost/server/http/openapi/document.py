"""Builds the document for one catalogue, with an operation and types for each block."""

import copy
import re
from collections.abc import Iterable
from urllib.parse import quote

from blockhost._version import __version__
from blockhost.model.catalog import BlockDescription
from blockhost.model.flatten import Schema, subschemas
from blockhost.server.http.openapi import types
from blockhost.server.http.openapi.paths import RESPONSES, SHARED_PATHS, Part, run_operation

# Generators name classes after titles, which repeat among blocks. A discriminator's targets have
# been inlined. The rest would change what a reference means.
_LEFT_OUT = ("title", "discriminator", "$id", "$schema", "$anchor", "$dynamicRef", "$ref")


def document(blocks: Iterable[BlockDescription], needs_token: bool) -> Part:
    components = _Components()
    paths = {f"/v1/blocks/{quote(b.name)}/run": {"post": components.operation(b)} for b in blocks}
    security = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "blockhost", "version": __version__},
        **({"security": [{"token": []}]} if needs_token else {}),
        "paths": paths | SHARED_PATHS,
        "components": {
            "schemas": components.schemas,
            "responses": RESPONSES,
            **(security if needs_token else {}),
        },
    }


class _Components:
    def __init__(self) -> None:
        self.schemas = dict(types.SHARED)
        self._taken = {name.lower() for name in self.schemas}

    def operation(self, block: BlockDescription) -> Part:
        """Adds a block's types, and returns the operation that runs it."""
        stem = self._claim(block.name)
        input = self._input(block, stem)
        ids = {field.name: types.TEXT for field in block.credential_fields}
        request = types.run_request(
            self._add(stem + "Input", input), types.options(ids) if ids else None
        )
        if input.get("required"):
            request["required"] = ["input"]
        return run_operation(
            "run" + stem,
            block.name,
            self._add(stem + "Request", request),
            self._add(stem + "Answer", types.run_answer(self._output(block, stem))),
            description=block.description,
            tags=["blocks"],
        )

    def _input(self, block: BlockDescription, stem: str) -> Schema:
        """Returns the input without its credential fields, which the request names beside it."""
        schema = self._adopt(block.input_schema, stem + "Input")
        hidden = {field.name for field in block.credential_fields}
        properties = schema.get("properties", {})
        schema["properties"] = {name: properties[name] for name in properties if name not in hidden}
        schema["required"] = [name for name in schema.get("required", ()) if name not in hidden]
        return schema

    def _output(self, block: BlockDescription, stem: str) -> Schema:
        """Returns the schema of one output, which has a form for each pin."""
        if block.block_type != "STANDARD":  # Such a block may yield any name and value.
            return types.ref("Output")
        pins = self._adopt(block.output_schema, stem + "Output").get("properties", {})
        forms = {}
        for pin, value in pins.items():
            if pin != "error":
                value = dict(value) if isinstance(value, dict) else {}
                value.pop("default", None)
                form = types.output({"type": "string", "const": pin}, value)
                forms[pin] = self._add(f"{stem} {pin} Output", form)
        if len(forms) < 2:
            return next(iter(forms.values()), types.ref("Output"))
        mapping = {pin: form["$ref"] for pin, form in forms.items()}
        tag = {"propertyName": "name", "mapping": mapping}
        return self._add(stem + "Output", {"oneOf": [*forms.values()], "discriminator": tag})

    def _adopt(self, original: Schema, stem: str) -> Schema:
        """Returns a copy of a block's schema, whose definitions have become components."""
        schema = copy.deepcopy(original)
        definitions = schema.get("$defs", {})
        names = {f"#/$defs/{name}": self._claim(f"{stem} {name}") for name in definitions}
        for node in reversed(subschemas(schema)):
            target = names.get(str(node.get("$ref")))
            for key in _LEFT_OUT:
                node.pop(key, None)
            if target:
                node.update(types.ref(target))
            if node.get("format") == "binary":  # To OpenAPI, that is no text but raw bytes.
                node["format"] = "byte"
            if "default" in node and not _default_fits(node):
                del node["default"]
        self.schemas |= zip(names.values(), definitions.values(), strict=True)
        schema.pop("$defs", None)
        return schema

    def _add(self, wanted: str, schema: Schema) -> Schema:
        name = self._claim(wanted)
        self.schemas[name] = schema
        return types.ref(name)

    def _claim(self, wanted: str) -> str:
        """Returns a name that stays unique even if a generator changes its case."""
        words = re.findall(r"[A-Za-z0-9]+", wanted)
        stem = "".join(word[0].upper() + word[1:] for word in words)
        name = stem = stem if stem[:1].isalpha() else "Block" + stem
        number = 1
        while name.lower() in self._taken:
            number += 1
            name = f"{stem}{number}"
        self._taken.add(name.lower())
        return name


def _default_fits(node: Schema) -> bool:
    """Returns whether a default is known to be valid, which pydantic does not insist on."""
    import jsonschema_rs

    if any("$ref" in each for each in subschemas(node)):
        return False
    try:
        return jsonschema_rs.Draft202012Validator(node, validate_formats=True).is_valid(
            node["default"]
        )
    except ValueError:
        return False
