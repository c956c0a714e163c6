"""One-line schemas and blocks for the SDK's tests."""

import json

import pytest
from pydantic import create_model

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField
from blockhost.sdk.errors import InvalidInput, InvalidOutput
from blockhost.sdk.values.inputs import input_reader
from blockhost.sdk.values.json_text import parse_input
from blockhost.sdk.values.outputs import output_encoder


def _fields(declared):
    """A bare type is a required field; a pair is a type and its field."""
    return {n: d if type(d) is tuple else (d, SchemaField()) for n, d in declared.items()}


def inputs(**fields):
    return create_model("Input", __base__=BlockSchemaInput, **_fields(fields))


def outputs(**fields):
    return create_model("Output", __base__=BlockSchemaOutput, **_fields(fields))


def read(schema, data, **options):
    text = data if isinstance(data, bytes) else json.dumps(data)
    return input_reader(schema).read(parse_input(text), text=text, **options)


def refusal(schema, data):
    with pytest.raises(InvalidInput) as caught:
        read(schema, data)
    return caught.value


def paths(error):
    return [violation.path for violation in error.violations]


def encode(kind, value):
    return output_encoder(outputs(pin=kind), True).check(("pin", value))[2].decode()


def output_fault(kind, value):
    with pytest.raises(InvalidOutput) as caught:
        encode(kind, value)
    (violation,) = caught.value.violations
    return violation


def block_of(run, **arguments):
    return type("SampleBlock", (Block,), {"run": run})(id="sample-id", **arguments)


async def collect(pairs):
    return [pair async for pair in pairs]
