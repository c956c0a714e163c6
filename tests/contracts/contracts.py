"""Contracts made in this process, from fields or from bare schemas, and the CLI to feed."""

import io
import random
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
from pydantic import create_model

from blockhost import BlockSchemaInput, BlockSchemaOutput
from blockhost.cli.main import main
from blockhost.contracts.export import Contract
from blockhost.model.digest import schema_digest
from blockhost.sdk.values.wire_schema import input_schema, output_schema

AWKWARD = Path(__file__).parent / "blocks"
STARTERS = Path(__file__).parents[2] / "blocks"
PAGE = Path(__file__).parents[2] / "docs/bindings.md"
ONE_ITEM = {"minItems": 1, "maxItems": 1}
PIECES = [
    *"aA_1-,:#@`'\"\\{}[] \t\r\0\x85\u2028\ufeff\U000e0001ßǰ名²🙂",
    *["\n", "\n\n", "\n\n", "\n  ", "*/", "/*", "//", "${", "``", "''", "- ", "1. ", "# ", "Word"],
    *["+build ", "go:build ", "@ts-expect-error", "[a]: http://a.invalid", "func", "class", "type"],
    *["Input", "Output", "Result", "Event", "Raw", "Run", "Option", "Record", "Null", "__proto__"],
]


def model(name="Model", base=None, /, **fields):
    """A field is a type, or a type and its default."""
    pairs = {key: value if type(value) is tuple else (value, ...) for key, value in fields.items()}
    return create_model(name, __base__=base, **pairs)


def contract(inputs=None, pins=None, **settings):
    return from_schemas(
        input_schema(model("Input", BlockSchemaInput, **inputs or {})),
        output_schema(model("Output", BlockSchemaOutput, **pins or {})),
        **settings,
    )


def from_schemas(inputs, outputs, name="TestBlock", **settings):
    return Contract(
        name=name,
        input_schema=inputs,
        output_schema=outputs,
        schema_digest=schema_digest(inputs, outputs),
        **{"id": f"id of {name}", **settings},
    )


def command(*args):
    """Runs the CLI in this process. Returns its status, standard output and standard error."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        mock.patch("sys.argv", ["blockhost", *map(str, args)]),
        redirect_stdout(streams[0]),
        redirect_stderr(streams[1]),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code, *(stream.buffer.getvalue().decode() for stream in streams)


def unruly_blocks(count, seed=0):
    """Blocks in which every name, value and description is a jumble of troublesome pieces."""
    rng = random.Random(seed)

    def text(most=4):
        return "".join(rng.choices(PIECES, k=rng.randint(0, most)))

    def fields(depth):
        properties = {text(): schema(depth) for _ in range(rng.randint(0, 4))}
        required = [name for name in properties if rng.random() < 0.5]
        return {"type": "object", "properties": properties, "required": required, "title": text()}

    def schema(depth):
        makers = [
            lambda: {"type": rng.choice(["string", "integer", "number", "boolean", "null"])},
            lambda: {"type": "string", "contentEncoding": "base64"},
            lambda: {"enum": [text() for _ in range(3)], "title": text()},
            lambda: {"enum": rng.sample([-1, 1, 1.5, -1e-9, 10**30, True, None, "1", [1]], 3)},
            lambda: {"$ref": "#/$defs/Loop", "default": text()},
            lambda: {"type": "array", "items": schema(depth - 1)},
            lambda: {"type": "object", "additionalProperties": schema(depth - 1)},
            lambda: {"anyOf": [schema(depth - 1), schema(depth - 1)]},
            lambda: {"type": "array", "prefixItems": [schema(depth - 1)]} | ONE_ITEM,
            lambda: fields(depth - 1) | {"additionalProperties": rng.random() < 0.3},
        ]
        return rng.choice(makers if depth else makers[:5])() | {"description": text(12)}

    def document():
        loop = fields(0)
        loop["properties"]["self"] = {"$ref": "#/$defs/Loop"}
        loop["required"].append("self")
        return fields(2) | {"$defs": {"Loop": loop}}

    names = sorted({text(2) + "Block" for _ in range(count)} | {"RunBlock", "ResultBlock"})
    return [from_schemas(document(), document(), name, description=text(30)) for name in names]
