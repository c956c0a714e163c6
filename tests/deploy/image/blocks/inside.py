"""Blocks that report on the container around them."""

import asyncio
import getpass
import os
from pathlib import Path

import jmespath
import six

from blockhost import Block, BlockSchemaInput, BlockSchemaOutput, store_media_file


class Report(BlockSchemaOutput):
    report: dict


class Surroundings(Block):
    def __init__(self):
        super().__init__(id="surroundings", input_schema=BlockSchemaInput, output_schema=Report)

    async def run(self, input_data, **kwargs):
        folders = ["/", "/tmp", "/var/tmp", "/blocks", "/opt/blockhost", os.getcwd()]
        report = {
            "user": [os.getuid(), getpass.getuser()],
            "has_home": Path.home().exists(),
            "writable": [folder for folder in folders if os.access(folder, os.W_OK)],
            "first_process": Path("/proc/1/cmdline").read_text().split("\0")[1:-1],
            "versions": [six.__version__, jmespath.__version__],
        }
        yield "report", report


class KeepFile(Block):
    def __init__(self):
        super().__init__(id="keep-file", input_schema=BlockSchemaInput, output_schema=Report)

    async def run(self, input_data, *, execution_context, **kwargs):
        uri = await store_media_file(
            "data:text/plain;base64,aGk=", execution_context, return_format="for_block_output"
        )
        yield "report", {"uri": uri}


class Slow(Block):
    def __init__(self):
        super().__init__(id="slow", input_schema=BlockSchemaInput, output_schema=Report)

    async def run(self, input_data, **kwargs):
        yield "report", {"at": "start"}
        await asyncio.sleep(2)
        yield "report", {"at": "end"}
