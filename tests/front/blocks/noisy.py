"""Blocks that flood the front with text, or leave processes behind."""

import asyncio
import os
import subprocess
import uuid

from blockhost import (
    Block,
    BlockSchemaInput,
    BlockSchemaOutput,
    SchemaField,
)


class NoisyBase(Block):
    class Input(BlockSchemaInput):
        count: int = SchemaField(default=1)
        key: str = SchemaField(default="", secret=True)
        gate: str = SchemaField(default="")

    class Output(BlockSchemaOutput):
        value: int = SchemaField()

    def __init__(self):
        block_id = str(uuid.uuid5(uuid.NAMESPACE_OID, type(self).__name__))
        super().__init__(id=block_id, input_schema=self.Input, output_schema=self.Output)


class Flood(NoisyBase):
    async def run(self, given, **kwargs):
        os.write(1, f"noise {given.key}\n".encode() * given.count + b"the end\n")
        yield "value", os.getpid()


class LastWords(NoisyBase):
    async def run(self, given, **kwargs):
        os.write(2, b"x\n" * given.count + b"my last words\n")
        os._exit(3)
        yield


class Daemon(NoisyBase):
    async def run(self, given, **kwargs):
        command = ["sh", "-c", "sleep 600 >/dev/null & echo $!"]
        yield "value", int(subprocess.check_output(command, start_new_session=True))
        yield "value", subprocess.Popen(["sleep", "600"], start_new_session=True).pid


class Spin(NoisyBase):
    async def run(self, given, **kwargs):
        yield "value", os.getpid()
        while True:
            pass


class Gated(NoisyBase):
    async def run(self, given, **kwargs):
        yield "value", os.getpid()
        while not os.path.exists(given.gate):
            await asyncio.sleep(0.01)


class Chatty(NoisyBase):
    async def run(self, given, **kwargs):
        print("a line")
        yield "value", os.getpid()
