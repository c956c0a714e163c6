"""The block of the chaos test. Its journal says what really ran, whatever the hosts claim."""

import asyncio
import os
import secrets
from pathlib import Path

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, SchemaField


class Journaled(Block):
    class Input(BlockSchemaInput):
        folder: str = SchemaField()
        outputs: int = SchemaField()
        pause: float = SchemaField(description="Seconds to wait after each output.")
        padding: int = SchemaField()
        fails: bool = SchemaField()
        gate: str = SchemaField(description="A file to wait for after the first output.")

    class Output(BlockSchemaOutput):
        value: str = SchemaField()

    def __init__(self):
        super().__init__(id="journaled", input_schema=self.Input, output_schema=self.Output)

    async def run(self, given, execution_context, **kwargs):
        token = secrets.token_hex(4)  # A second execution would yield other values.

        def note(event):
            with open(Path(given.folder, "journal"), "a") as journal:
                journal.write(
                    f"{event} {execution_context.idempotency_key} {token} {os.getpid()}\n"
                )

        note("began")
        for number in range(given.outputs):
            yield "value", f"{token}:{number}:" + "x" * given.padding
            await asyncio.sleep(given.pause)
            while given.gate and not Path(given.folder, given.gate).exists():
                await asyncio.sleep(0.05)
        note("finished")
        if given.fails:
            raise ValueError(token)
