"""The blocks that are measured. The peers do the same work under the same names."""

import asyncio
import time
from typing import Literal

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    CredentialsField,
    CredentialsMetaInput,
    File,
    SchemaField,
)


class TinyInput(BlockSchemaInput):
    text: str = SchemaField(description="Any text.")
    number: int = SchemaField(description="Any number.")


class TinyOutput(BlockSchemaOutput):
    upper: str = SchemaField(description="The text in capitals.")
    next: int = SchemaField(description="The number plus one.")


class TinyBlock(Block):
    Input, Output = TinyInput, TinyOutput

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0001",
            description="Does next to nothing, with two outputs.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        yield "upper", input_data.text.upper()
        yield "next", input_data.number + 1


class CredentialBlock(Block):
    class Input(TinyInput):
        credentials: CredentialsMetaInput[Literal["bench"], Literal["api_key"]] = CredentialsField()

    Output = TinyOutput

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0002",
            description="The tiny block, with a key from the vault.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, *, credentials, **kwargs):
        if not credentials.api_key.get_secret_value():
            raise ValueError("the key did not arrive")
        yield "upper", input_data.text.upper()
        yield "next", input_data.number + 1


class CountBlock(Block):
    class Input(BlockSchemaInput):
        count: int = SchemaField(description="How many values.")

    class Output(BlockSchemaOutput):
        item: int = SchemaField(description="0, 1, 2 and so on.")

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0003",
            description="Streams small values.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        for item in range(input_data.count):
            yield "item", item


class StampBlock(Block):
    class Input(BlockSchemaInput):
        count: int = SchemaField(description="How many values.")
        hold: float = SchemaField(description="Seconds to hold the loop after the last.")

    class Output(BlockSchemaOutput):
        item: int = SchemaField(description="The time of the yield, in nanoseconds.")

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0004",
            description="Streams the time, so that the caller sees how long each value took.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        for _ in range(input_data.count):
            yield "item", time.time_ns()
        time.sleep(input_data.hold)


class PacedBlock(Block):
    class Input(BlockSchemaInput):
        count: int = SchemaField(description="How many values.")
        pause: float = SchemaField(description="Seconds to wait before each.")

    class Output(BlockSchemaOutput):
        item: int = SchemaField(description="The time of the yield, in nanoseconds.")

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0007",
            description="Streams at a steady pace, as a language model does.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        for _ in range(input_data.count):
            await asyncio.sleep(input_data.pause)
            yield "item", time.time_ns()


class EchoBlock(Block):
    class Input(BlockSchemaInput):
        text: str = SchemaField(description="Any text.")

    class Output(BlockSchemaOutput):
        text: str = SchemaField(description="The same text.")

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0005",
            description="Returns its input.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        yield "text", input_data.text


class SpinBlock(Block):
    class Input(BlockSchemaInput):
        count: int = SchemaField(description="How many squares to add.")

    class Output(BlockSchemaOutput):
        total: int = SchemaField(description="Their sum.")

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0006",
            description="Computes in Python.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        yield "total", sum(n * n for n in range(input_data.count))


class FileBlock(Block):
    class Input(BlockSchemaInput):
        file: File = SchemaField(description="Any file.")

    class Output(BlockSchemaOutput):
        file: File = SchemaField(description="The same file.")

    def __init__(self):
        super().__init__(
            id="0b0c5a52-6f0e-4a53-9d57-6f1b1c7a0020",
            description="Passes a file on.",
            input_schema=self.Input,
            output_schema=self.Output,
        )

    async def run(self, input_data, **kwargs):
        yield "file", input_data.file
