"""The base of the test blocks: one loose input and output, and an id made from the name."""

import os
import uuid
from typing import Any

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField


class ProbeBase(Block):
    options = {}  # noqa: RUF012

    class Input(BlockSchemaInput):
        value: Any = SchemaField(default=None)
        count: int = SchemaField(default=1)
        seconds: float = SchemaField(default=0)
        journal: str = SchemaField(default="", description="A file that `note` appends to.")
        gate: str = SchemaField(default="", description="A file whose existence lets it go on.")

    class Output(BlockSchemaOutput):
        value: Any = SchemaField()
        pid: int = SchemaField()

    def __init__(self):
        super().__init__(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, type(self).__name__)),
            description=type(self).__doc__ or "",
            input_schema=self.Input,
            output_schema=self.Output,
            **self.options,
        )


def note(given, text):
    if given.journal:
        with open(given.journal, "a") as file:
            file.write(f"{text}\n")


def is_open(given):
    return os.path.exists(given.gate)
