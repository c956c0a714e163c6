"""Prepares a small block's schemas once in the zygote, although nothing uses them.

The first schemas in a process make Python and pydantic fill caches and import modules. Done here,
that work is shared, and each worker's first run is quicker and copies fewer of the zygote's pages.
"""

from typing import Any

from blockhost.sdk.fields import SchemaField
from blockhost.sdk.schema import BlockSchemaInput, BlockSchemaOutput
from blockhost.sdk.values.inputs import input_reader
from blockhost.sdk.values.outputs import output_encoder


def rehearse() -> None:
    class Input(BlockSchemaInput):
        text: str = SchemaField(description="A text.")
        items: list[Any] = SchemaField(default_factory=list)

    class Output(BlockSchemaOutput):
        count: int = SchemaField(description="A number.")
        value: Any = SchemaField()

    Input.jsonschema()
    input_reader(Input)
    output_encoder(Output, True)
